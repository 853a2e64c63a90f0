//! Typed instances as a front end of mandatory inlining. A callee is an instance, so it is specialised already.

use inferry_ir::{Builtin, Flags, Instruction, Op, Operand, Term, Terms};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Optimizer,
    inline::{Chosen, Site},
    targets::Targets,
};
use crate::{
    Error, Watched,
    cache::InstanceId,
    infer::Typed,
    lattice::Facts,
    mandatory::{Callees, Frontend, Hold, Holds, Reason, Shape, Target},
};

/// An instance to inline at some call.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    instance: InstanceId,
    flags: Flags,
    /// Whether the call's operands are already the callee's arguments, with a vararg tail packed.
    is_packed: bool,
}

pub(super) struct Flattening<'o, 'a> {
    optimizer: &'o mut Optimizer<'a>,
    typed: &'a Typed,
    name: Term,
    /// The calls whose callees inference settled. Those that are left to policy map to nothing.
    settled: FxHashMap<u32, Option<Wanted>>,
    pub targets: Targets,
    /// A settled call that is postponed becomes an `Invoke` of its position in this list.
    pub postponed: Vec<Wanted>,
}

impl Callees for Optimizer<'_> {
    type Function = InstanceId;

    fn is_open(&self, instance: InstanceId) -> bool {
        self.open.contains(&instance)
    }

    fn flatten(&mut self, instance: InstanceId) -> Result<Shape, Error> {
        Ok(self.flattened(instance)?.map(|code| code.shape).unwrap_or_default())
    }
}

impl<'o, 'a> Flattening<'o, 'a> {
    pub fn new(
        optimizer: &'o mut Optimizer<'a>,
        typed: &'a Typed,
        name: Term,
        sites: &[Site],
        targets: Targets,
    ) -> Self {
        let wanted = |&Site { call, chosen, flags }: &Site| {
            (call, chosen.mandatory.then_some(Wanted { instance: chosen.instance, flags, is_packed: true }))
        };
        Self { optimizer, typed, name, settled: sites.iter().map(wanted).collect(), targets, postponed: Vec::new() }
    }

    /// Takes up the postponed calls among these instructions, which were copied from a body with this list.
    pub fn resume(&mut self, editor: &mut Watched, copied: impl Iterator<Item = u32>, postponed: &[Wanted]) {
        for call in copied.filter(|_| !postponed.is_empty()) {
            if editor.is_live(call)
                && let instruction @ Instruction { op: Op::Invoke, .. } = *editor.instruction(call)
                && let [Operand::Constant(marker), ref arguments @ ..] = *editor.operands(call)
                && let Some(position) = self.optimizer.compiler.universe.as_int(marker)
            {
                let arguments = SmallVec::<Operand, 8>::from(arguments);
                editor.rewrite(call, Instruction { op: Op::Call, ..instruction }, arguments);
                self.settled.insert(call, Some(postponed[position as usize]));
            }
        }
    }

    fn type_of(&self, editor: &Watched, operand: Operand) -> Term {
        super::type_of(&self.optimizer.compiler.lattice, &self.typed.arguments, editor, operand)
    }
}

impl Callees for Flattening<'_, '_> {
    type Function = Wanted;

    fn is_open(&self, wanted: Wanted) -> bool {
        self.optimizer.is_open(wanted.instance)
    }

    fn flatten(&mut self, wanted: Wanted) -> Result<Shape, Error> {
        self.optimizer.flatten(wanted.instance)
    }
}

impl<'a> Frontend for Flattening<'_, 'a> {
    type Binding = (Wanted, Chosen<'a>);

    fn name(&self) -> Term {
        self.name
    }

    fn largest_body(&self) -> u32 {
        self.optimizer.compiler.limits.instructions
    }

    fn is_function(&self, constant: Term) -> bool {
        self.optimizer.compiler.universe.isa(constant, Term::FUNCTION)
    }

    fn resolve(&mut self, editor: &mut Watched, call: u32, target: &Target) -> Option<Result<Wanted, Reason>> {
        if let Some(settled) = self.settled.get(&call) {
            return settled.map(Ok);
        }
        let (compiler, Instruction { op, flags, .. }) = (self.optimizer.compiler, *editor.instruction(call));
        let function = self.type_of(editor, target.function);
        let is_transparent =
            |method| (flags | compiler.methods.get(method).method.head.flags).contains(Flags::TRANSPARENT);
        let is_as_inferred = op == Op::Invoke && target.closures.is_empty();
        if is_as_inferred || !self.targets.of(function).iter().any(|candidate| is_transparent(candidate.method)) {
            return None;
        }
        let types = target.arguments.iter().map(|&argument| self.type_of(editor, argument));
        let signature = compiler.universe.tuple_type(&[function].into_iter().chain(types).collect::<Terms>());
        let Some(candidate) = self.targets.find(compiler, function, signature) else {
            return Some(Err("the types of the arguments do not settle which method is called"));
        };
        let context = compiler.contexts.get(compiler.cache.key(compiler.cache.get(candidate.instance).key).context);
        is_transparent(candidate.method).then(|| match context.may_be_primitive(&compiler.universe, signature) {
            true => Err("the call may be a primitive of the context"),
            false => self.optimizer.check_callable(candidate.instance).map(|_| Wanted {
                instance: candidate.instance,
                flags,
                is_packed: false,
            }),
        })
    }

    fn bind(&mut self, _: &mut Watched, _: u32, wanted: Wanted, _: &Target) -> Result<Self::Binding, Reason> {
        let code = self.optimizer.compiler.cache.get(wanted.instance).code.get().map(Box::as_ref);
        Ok((wanted, self.optimizer.chosen(wanted.instance, code, true)?))
    }

    fn splice(&mut self, editor: &mut Watched, call: u32, (wanted, chosen): Self::Binding, target: &Target) {
        let compiler = self.optimizer.compiler;
        let head = &compiler.methods.get(chosen.owner).method.head;
        let mut arguments = SmallVec::<Operand, 8>::new();
        if wanted.is_packed {
            arguments.extend(editor.operands(call));
        } else {
            let (fixed, rest) = target.arguments.split_at(head.argument_count as usize - 1 - usize::from(head.vararg));
            arguments.extend([target.function].into_iter().chain(fixed.iter().copied()));
            if head.vararg {
                let facts: Facts = rest.iter().map(|&it| compiler.lattice.of_type(self.type_of(editor, it))).collect();
                let ty = compiler.lattice.type_of(compiler.lattice.tuple(&facts));
                let tuple = Instruction { op: Op::Call, flags: Flags::TOTAL, ty, ..*editor.instruction(call) };
                let operands = [Operand::Constant(Builtin::Tuple.term())].into_iter().chain(rest.iter().copied());
                arguments.push(Operand::Result(editor.insert(call, tuple, operands)));
            }
        }
        let first = self.optimizer.splice(editor, &Site { call, chosen, flags: wanted.flags }, &arguments, self.typed);
        self.targets.merge(&chosen.code.targets);
        self.resume(editor, (first..).take(chosen.code.body.instructions().len()), &chosen.code.postponed);
    }

    fn postpone(&mut self, editor: &mut Watched, call: u32, wanted: Wanted) {
        if wanted.is_packed {
            let marker = Operand::Constant(self.optimizer.compiler.universe.int(self.postponed.len() as i64));
            let operands: SmallVec<Operand, 8> = [marker].into_iter().chain(editor.operands(call).to_vec()).collect();
            editor.rewrite(call, Instruction { op: Op::Invoke, ..*editor.instruction(call) }, operands);
            self.postponed.push(wanted);
        }
    }

    fn holds(&mut self, editor: &mut Watched, holder: u32) -> Result<Holds, Reason> {
        let Instruction { op, flags, origin, .. } = *editor.instruction(holder);
        if !flags.contains(Flags::NOTHROW) {
            return Err("the store may throw");
        }
        let [retain, release] = [Op::Retain, Op::Release].map(|op| counting(op, origin));
        let hold = Hold { retain, release, owned: true, consumed: !flags.contains(Flags::GUARANTEED) };
        let universe = &self.optimizer.compiler.universe;
        let operands = SmallVec::<Operand, 4>::from(editor.operands(holder));
        let is_counted = |(position, &operand): (usize, &Operand)| {
            let is_plain = matches!(operand, Operand::Constant(_)) || universe.is_bits(self.type_of(editor, operand));
            (!is_plain && (op, position) != (Op::StoreBox, 0)).then_some(hold)
        };
        Ok(operands.iter().enumerate().map(is_counted).collect())
    }

    fn consumption(&mut self, editor: &mut Watched, _: u32, closure: u32) -> Option<Instruction> {
        let Instruction { flags, origin, .. } = *editor.instruction(closure);
        (!flags.contains(Flags::GUARANTEED)).then(|| counting(Op::Release, origin))
    }
}

fn counting(op: Op, origin: inferry_ir::Origin) -> Instruction {
    Instruction { flags: Flags::NOTHROW | Flags::TERMINATES, ..Instruction::new(op, origin) }
}
