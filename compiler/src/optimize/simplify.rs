//! Tidies code after inlining: folds what has become constant, forwards fields, and removes dead code and blocks.
//!
//! The first round looks at every instruction. Later ones look only at those on the worklist, which the editor fills.

use inferry_ir::{
    BlockSpan, Body, Builtin, Editor, Evaluation, Flags, Instruction, Node, Nodes, Observer, Op, Operand, Term, Terms,
    Universe,
};
use smallvec::SmallVec;

use super::forward::Lifted;
use crate::{
    Watch, Watched,
    lattice::{Fact, Lattice},
};

/// Each round is linear in the size of the body, and later ones seldom find anything.
const MOST_ROUNDS: usize = 4;

pub(super) struct Simplifier<'a> {
    pub universe: &'a Universe,
    lattice: &'a Lattice,
    arguments: &'a [Fact],
    pub editor: Editor<(Worklist, Watch)>,
    pub lifted: Lifted,
    /// Whether this round did something that another may build on.
    pub progressed: bool,
}

/// For each id, whether the instruction is as it was when it was last looked at. New ones are past the end.
pub(super) struct Worklist(Vec<bool>);

impl Worklist {
    #[inline]
    fn add(&mut self, id: u32) {
        if let Some(is_settled) = self.0.get_mut(id as usize) {
            *is_settled = false;
        }
    }

    /// Whether the instruction was on the list.
    #[inline]
    fn take(&mut self, id: u32) -> bool {
        self.0.get_mut(id as usize).is_none_or(|is_settled| !std::mem::replace(is_settled, true))
    }
}

impl Observer for Worklist {
    #[inline]
    fn rewritten(&mut self, _: &Nodes, id: u32) {
        self.add(id);
    }

    #[inline]
    fn use_changed(&mut self, _: &Nodes, user: u32, _: Operand, _: Operand) {
        self.add(user);
    }
}

pub(super) fn simplify(lattice: &Lattice, arguments: &[Fact], editor: Watched) -> (Body, Watch) {
    let worklist = Worklist(vec![false; editor.id_count()]);
    let mut this = Simplifier {
        universe: &lattice.universe,
        lattice,
        arguments,
        editor: editor.observed(|watch| (worklist, watch)),
        lifted: Lifted::default(),
        progressed: false,
    };
    let mut blocks = this.editor.prune();
    for _ in 0..MOST_ROUNDS {
        blocks.iter().for_each(|&block| this.block(block));
        if !std::mem::take(&mut this.progressed) {
            break;
        }
        this.lifted.clear();
        blocks = this.editor.prune();
    }
    let is_removable = |it: &Instruction| it.flags.contains(Flags::REMOVABLE) || it.op == Op::PhiC;
    this.editor.remove_unused(is_removable);
    if blocks.len() > 1
        && blocks.iter().fold(false, |changed, block| this.skip_empty_blocks(block.terminator) | changed)
    {
        blocks = this.editor.prune();
        this.editor.remove_unused(is_removable);
    }
    let (body, (_, watch)) = this.editor.finish_observed(&blocks);
    (body, watch)
}

impl Simplifier<'_> {
    pub fn type_of(&self, operand: Operand) -> Term {
        super::type_of(self.lattice, self.arguments, &self.editor, operand)
    }

    /// Takes an instruction off the worklist. One that asks about a phi or `Pi` depends on more than its operands.
    #[inline]
    fn is_due(&mut self, id: u32) -> bool {
        self.editor.operands(id);
        self.editor.observer.0.take(id)
            || self.editor.peek_operands(id).any(|it| matches!(self.editor.definition(it), Some((_, Op::Phi | Op::Pi))))
    }

    fn block(&mut self, block: BlockSpan) {
        let mut id = self.editor.next(block.label);
        while id != block.terminator {
            let instruction = *self.editor.instruction(id);
            match instruction.op {
                Op::Call if instruction.flags.contains(Flags::EFFECT_FREE) && self.is_due(id) => self.call(id),
                Op::Pi if self.is_due(id) => {
                    let value = self.editor.operands(id)[0];
                    self.stand_in(id, value);
                }
                Op::CheckDefined if self.editor.operands(id)[1] == Operand::Constant(Term::TRUE) => {
                    self.editor.erase(id)
                }
                _ => {}
            }
            id = self.editor.next(id);
        }
        let is_branch = self.editor.instruction(id).op == Op::Branch;
        self.progressed |=
            is_branch && matches!(self.editor.operands(id)[0], Operand::Constant(it) if it.as_bool().is_some());
    }

    /// Replaces an instruction by a value that it equals, keeping its type if that says more.
    pub fn stand_in(&mut self, id: u32, value: Operand) {
        let (instruction, ty) = (*self.editor.instruction(id), self.type_of(value));
        if ty == instruction.ty || matches!(value, Operand::Constant(_)) || self.universe.is_subtype(ty, instruction.ty)
        {
            self.editor.replace(id, value);
        } else {
            self.editor.rewrite(id, Instruction { op: Op::Pi, flags: Flags::TOTAL, ..instruction }, [value]);
        }
    }

    fn call(&mut self, id: u32) {
        let universe = self.universe;
        let Operand::Constant(callee) = self.editor.operands(id)[0] else { return };
        let arguments = SmallVec::<Operand, 6>::from(&self.editor.operands(id)[1..]);
        let builtin = Builtin::from_term(callee);
        let constant = |it: &Operand| if let Operand::Constant(value) = *it { Some(value) } else { None };
        if let Some(values) = arguments.iter().map(constant).collect::<Option<Terms>>()
            && self.editor.instruction(id).flags.contains(Flags::CONSISTENT)
            && !values.contains(&Term::UNDEFINED)
        {
            let evaluation = match (builtin, &universe[callee]) {
                (Some(builtin), _) => builtin.evaluate(universe, &values),
                (_, Node::Intrinsic(intrinsic)) => intrinsic.evaluate(universe, &values),
                _ => Evaluation::Unknown,
            };
            if let Evaluation::Value(value) = evaluation
                && universe.is_closed(value)
            {
                return self.editor.replace(id, Operand::Constant(value));
            }
        }
        match (builtin, &arguments[..]) {
            (Some(Builtin::GetField), &[object, Operand::Constant(name), ref options @ ..])
                if options.len() <= 1 && options.iter().all(|&it| self.type_of(it) == Term::BOOL) =>
            {
                self.forward_field(id, object, name);
            }
            (Some(Builtin::Isa), &[value, Operand::Constant(ty)]) if universe.is_type(ty) => {
                self.forward_test(id, value, ty)
            }
            (Some(Builtin::Egal), &[value, Operand::Constant(only)] | &[Operand::Constant(only), value])
                if universe.sole_instance(universe.type_of(only)).is_some() =>
            {
                self.forward_test(id, value, universe.type_of(only));
            }
            (Some(Builtin::TypeAssert), &[value, Operand::Constant(ty)])
                if universe.is_type(ty) && universe.is_subtype(self.type_of(value), ty) =>
            {
                self.editor.replace(id, value);
            }
            (Some(Builtin::IfElse), &[Operand::Constant(condition), yes, no])
                if let Some(holds) = condition.as_bool() =>
            {
                self.stand_in(id, if holds { yes } else { no });
            }
            _ => {}
        }
    }

    /// Makes a jump or branch go past blocks that only jump on, and drops a branch that then has one target.
    fn skip_empty_blocks(&mut self, terminator: u32) -> bool {
        const LONGEST_CHAIN: usize = 16;
        let editor = &mut self.editor;
        let instruction = *editor.instruction(terminator);
        let first = match instruction.op {
            Op::Goto => 0,
            Op::Branch => 1,
            _ => return false,
        };
        let onward = |editor: &Nodes, label: u32| {
            let jump = Some(editor.next(label)).filter(|&it| editor.instruction(it).op == Op::Goto)?;
            editor.targets(jump).next().filter(|&target| editor.after_phis(target) == editor.next(target))
        };
        let before: SmallVec<u32, 2> = editor.targets(terminator).collect();
        let last =
            |&label: &u32| std::iter::successors(Some(label), |&it| onward(editor, it)).take(LONGEST_CHAIN).last();
        let after: SmallVec<u32, 2> = before.iter().filter_map(last).collect();
        if matches!(after[..], [yes, no] if yes == no) && instruction.flags.contains(Flags::NOTHROW) {
            editor.rewrite(terminator, Instruction::new(Op::Goto, instruction.origin), [Operand::Block(after[0])]);
            return true;
        }
        (first..)
            .zip(&after)
            .for_each(|(position, &label)| editor.set_operand(terminator, position, Operand::Block(label)));
        before != after
    }
}
