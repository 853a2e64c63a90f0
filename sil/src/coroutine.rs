//! Inlining a `begin_apply`. The callee is split at its `yield` into three bodies, which are spliced in at the call,
//! at each `end_apply` and at each `abort_apply`.
//!
//! What the callee keeps on the stack across the `yield` would not nest with what the caller allocates meanwhile. So
//! it is hoisted: allocated first thing in the caller, and freed last.

use inferry_compiler::{Watched, mandatory::Reason};
use inferry_ir::{Body, Editor, Instruction, Op, Operand, Splice, Term};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::{
    read::UNDEF,
    template::{Kind, Templates, VALUE},
};

pub(crate) struct Coroutine {
    /// Up to the `yield`, where it returns.
    start: Piece,
    /// The rest, for an `end_apply` and for an `abort_apply`. Absent if it never yields.
    rests: Option<[Piece; 2]>,
    yielded: Vec<Operand>,
    hoisted: Vec<u32>,
    size: u32,
}

/// The blocks that can be reached from one of a body's, as a body. Its argument `n` is the result of the whole body's
/// instruction `n`, and that body's own arguments follow.
struct Piece {
    body: Body,
    /// For each instruction after the first, which only jumps, its index in the whole body.
    sources: Vec<u32>,
}

impl Piece {
    /// The instructions of kind `exit` return, or `return` itself if that is `Plain`. Other ways out are never taken.
    fn new(templates: &Templates, whole: &Body, start: u32, exit: Kind) -> Self {
        let kind = |index: u32| templates.get(whole.instruction(index).ty).kind;
        let (mut blocks, mut numbers, mut next) = (vec![start], vec![None; whole.block_count() as usize], 0);
        numbers[start as usize] = Some(1);
        while let Some(&block) = blocks.get(next) {
            next += 1;
            for successor in whole.successors(block).filter(|_| kind(whole.block(block).end - 1) != Kind::Yield) {
                if numbers[successor as usize].is_none() {
                    blocks.push(successor);
                    numbers[successor as usize] = Some(blocks.len() as u32);
                }
            }
        }
        let sources: Vec<u32> = blocks.iter().flat_map(|&block| whole.block(block)).collect();
        let mut values: Vec<Operand> = (0..whole.instructions().len() as u32).map(Operand::Argument).collect();
        (1..).zip(&sources).for_each(|(own, &source)| values[source as usize] = Operand::Result(own));

        let mut body = Body::default();
        body.push(Instruction::new(Op::Goto, Default::default()), [Operand::Block(1)]);
        for &index in &sources {
            let instruction = *whole.instruction(index);
            let operands = whole.operands(index).iter().map(|&operand| match operand {
                Operand::Result(source) => values[source as usize],
                Operand::Argument(position) => Operand::Argument(values.len() as u32 + position),
                Operand::Block(block) => Operand::Block(numbers[block as usize].unwrap_or_default()),
                other => other,
            });
            let leaves =
                instruction.op == Op::Return || matches!(kind(index), Kind::Yield | Kind::Unwind | Kind::Throw);
            match leaves {
                true if kind(index) == exit => body.push(Instruction::new(Op::Return, instruction.origin), [UNDEF]),
                true => body.push(Instruction::new(Op::Unreachable, instruction.origin), []),
                false => body.push(instruction, operands),
            };
        }
        Self { body, sources }
    }

    fn splice(&self, editor: &mut Watched, call: u32, arguments: &[Operand]) -> u32 {
        editor
            .splice(call, &Splice { body: &self.body, callee: None, arguments, result: Term::ANY, bounds_check: None })
    }
}

impl Coroutine {
    pub fn split(templates: &Templates, body: &Body) -> Result<Self, Reason> {
        let (size, template) =
            (body.instructions().len() as u32, |index: u32| templates.get(body.instruction(index).ty));
        let mut yields = (0..size).filter(|&index| template(index).kind == Kind::Yield);
        let (only, start) = (yields.next(), Piece::new(templates, body, 0, Kind::Yield));
        if yields.next().is_some() {
            return Err("the coroutine yields in more than one place");
        }
        let (yielded, rests) = match only.map(|index| body.operands(index)) {
            Some(&[ref yielded @ .., Operand::Block(resume), Operand::Block(unwind)]) => {
                let rests = [(resume, Kind::Plain), (unwind, Kind::Unwind)];
                (yielded.to_vec(), Some(rests.map(|(block, exit)| Piece::new(templates, body, block, exit))))
            }
            _ => (Vec::new(), None),
        };
        let freed_in = |piece: &Piece| {
            let deallocations = piece.sources.iter().filter(|&&index| template(index).kind == Kind::Dealloc);
            deallocations.map(|&index| body.operands(index)[0]).collect::<FxHashSet<_>>()
        };
        let (early, late) = (freed_in(&start), rests.iter().flatten().flat_map(freed_in).collect::<FxHashSet<_>>());
        let is_kept = |&index: &u32| {
            let value = Operand::Result(index);
            late.contains(&value) || template(index).kind == Kind::AllocStack && !early.contains(&value)
        };
        let hoisted: Vec<u32> = start.sources.iter().copied().filter(is_kept).collect();
        if hoisted.iter().any(|&index| template(index).kind != Kind::AllocStack || template(index).has_archetype_ids) {
            return Err("the coroutine keeps a closure or an opened value on the stack while it yields");
        }
        Ok(Self { start, rests, yielded, hoisted, size })
    }

    /// Adds the allocations that it moves to the top of the caller to `hoisted`.
    pub fn splice(
        &self,
        templates: &Templates,
        editor: &mut Watched,
        call: u32,
        arguments: &[Operand],
        hoisted: &mut Vec<u32>,
    ) {
        let ends = ends(templates, editor, call).unwrap_or_default();
        let mut values: Vec<Operand> = (0..self.size).map(|_| UNDEF).chain(arguments.iter().copied()).collect();
        let placeholder = editor.insert(call, Instruction::new(Op::Opaque, editor.instruction(call).origin), []);
        let first = self.start.splice(editor, placeholder, &values);
        (first + 1..).zip(&self.start.sources).for_each(|(id, &source)| values[source as usize] = Operand::Result(id));
        for end in ends {
            let is_abort = templates.get(editor.instruction(end).ty).kind == Kind::AbortApply;
            match &self.rests {
                Some(rests) => _ = rests[usize::from(is_abort)].splice(editor, end, &values),
                None => editor.replace(end, UNDEF),
            }
        }
        let in_caller = |&operand: &Operand| match operand {
            Operand::Result(index) => values[index as usize],
            Operand::Argument(position) => arguments[position as usize],
            other => other,
        };
        editor.replace_results(call, &self.yielded.iter().map(in_caller).collect::<Vec<_>>());
        for &index in &self.hoisted {
            let Operand::Result(allocation) = values[index as usize] else { continue };
            editor.relocate(allocation, editor.next(Editor::ENTRY));
            for user in editor.users(allocation) {
                if templates.get(editor.instruction(user).ty).kind == Kind::Dealloc {
                    editor.erase(user);
                }
            }
            hoisted.push(allocation);
        }
    }
}

/// The `end_apply`s and `abort_apply`s of a call.
pub(crate) fn ends(templates: &Templates, editor: &mut Watched, call: u32) -> Result<SmallVec<u32, 4>, Reason> {
    let token = editor.results(call).last().unwrap_or(call);
    let users = editor.users(token);
    let is_end =
        |&user: &u32| matches!(templates.get(editor.instruction(user).ty).kind, Kind::EndApply | Kind::AbortApply);
    if users.iter().all(is_end) { Ok(users) } else { Err("the coroutine's token is used for more than ending it") }
}

/// Frees the hoisted allocations wherever the function is left. They are listed innermost first.
pub(crate) fn free_hoisted(templates: &mut Templates, editor: &mut Watched, hoisted: &[u32]) {
    let leaves = |&id: &u32| {
        let Instruction { op, ty, .. } = *editor.instruction(id);
        op == Op::Return || matches!(templates.get(ty).kind, Kind::Throw | Kind::Unwind)
    };
    let exits: Vec<u32> = if hoisted.is_empty() { Vec::new() } else { editor.ids().filter(leaves).collect() };
    for &allocation in hoisted {
        let ty = templates.get(editor.instruction(allocation).ty).text.split_once('$').map_or("", |(_, ty)| ty);
        for &exit in &exits {
            if editor.is_live(allocation) {
                let free =
                    templates.instruction(&format!("dealloc_stack {VALUE} : $*{ty}"), editor.instruction(exit).origin);
                editor.insert(exit, free, [Operand::Result(allocation)]);
            }
        }
    }
}
