//! Writes out the part of a prepared body that can run, with its types, and with constants in place of what is known.

use inferry_ir::{Builtin, Editor, Flags, Instruction, Op, Operand, Origin, Term, Universe};
use smallvec::SmallVec;

use super::{Optimizer, inline::Site};
use crate::{
    Error, Remark,
    cache::{Instance, Outcome, Variant},
    dispatch,
    effects::Effects,
    infer::{Exit, Plan, Typed},
    lattice::{Fact, Lattice},
    prepare::Prepared,
};

/// An operand in the output, and what is known of it.
#[derive(Clone, Copy)]
pub(super) struct Known {
    pub operand: Operand,
    pub fact: Fact,
}

pub(super) type Arguments = SmallVec<Known, 6>;

pub(super) struct Lowering<'o, 'a> {
    pub optimizer: &'o mut Optimizer<'a>,
    pub universe: &'a Universe,
    pub lattice: &'a Lattice,
    /// The `Node::Method` being compiled.
    pub method: Term,
    pub editor: Editor,
    pub sites: Vec<Site<'a>>,
    pub remarks: Vec<Remark>,
    /// Of the instruction being lowered.
    pub origin: Origin,
    /// Whether the body is code that has been through the passes before.
    was_inlined: bool,
    typed: &'a Typed,
    prepared: &'a Prepared,
    /// What each prepared instruction has become.
    results: Vec<Operand>,
    labels: SmallVec<Option<u32>, 8>,
    /// Recent `Pi`s of the current block: the value, its type and the `Pi`.
    narrowed: SmallVec<(Operand, Term, Operand), 4>,
}

pub(super) fn lower<'a>(
    optimizer: &mut Optimizer<'a>,
    instance: &'a Instance,
    typed: &'a Typed,
) -> Result<(Editor, Vec<Site<'a>>, Vec<Remark>), Error> {
    let compiler = optimizer.compiler;
    let prepared = compiler.methods.get(typed.owner).prepared(&compiler.universe).expect("a typed instance has a body");
    let body = &prepared.body;
    let mut lowering = Lowering {
        optimizer,
        universe: &compiler.universe,
        lattice: &compiler.lattice,
        method: compiler.methods.get(compiler.cache.key(instance.key).method).method.head.key,
        editor: Editor::with_capacity(body.instructions().len() * 2),
        sites: Vec::new(),
        remarks: Vec::new(),
        origin: Origin::default(),
        was_inlined: matches!(compiler.cache.key(instance.key).variant, Variant::Inlined { .. }),
        typed,
        prepared,
        results: vec![Operand::UNDEFINED; body.instructions().len()],
        labels: std::iter::repeat_n(None, body.block_count() as usize).collect(),
        narrowed: SmallVec::new(),
    };
    lowering.editor.sites.clone_from(&body.sites);
    let mut phis = Vec::new();
    for block in 0..body.block_count() {
        lowering.block(block, &mut phis)?;
    }
    phis.into_iter().for_each(|(index, phi)| lowering.connect(index, phi));
    Ok((lowering.editor, lowering.sites, lowering.remarks))
}

impl Lowering<'_, '_> {
    /// The fact as an operand, if it is a constant that a client can rebuild.
    #[inline]
    pub fn as_constant(&self, fact: Fact) -> Option<Operand> {
        fact.constant().filter(|&value| self.universe.is_closed(value)).map(Operand::Constant)
    }

    #[inline]
    pub fn emit(&mut self, op: Op, outcome: Outcome, operands: impl IntoIterator<Item = Operand>) -> u32 {
        let ty = self.lattice.type_of(outcome.fact);
        self.editor.append(Instruction { op, flags: outcome.effects.flags(), ty, origin: self.origin }, operands)
    }

    /// Emits an instruction that has no result and is never dropped for being unused.
    pub fn emit_control(&mut self, op: Op, operands: impl IntoIterator<Item = Operand>) -> u32 {
        self.editor.append(Instruction::new(op, self.origin), operands)
    }

    pub fn builtin(
        &mut self,
        builtin: Builtin,
        outcome: Outcome,
        arguments: impl IntoIterator<Item = Operand>,
    ) -> Known {
        let operand = self.as_constant(outcome.fact).filter(|_| outcome.effects.is_removable()).unwrap_or_else(|| {
            Operand::Result(self.emit(
                Op::Call,
                outcome,
                [Operand::Constant(builtin.term())].into_iter().chain(arguments),
            ))
        });
        Known { operand, fact: outcome.fact }
    }

    pub fn start_block(&mut self, label: u32) {
        self.editor.place(label, Editor::ENTRY);
        self.narrowed.clear();
    }

    /// `operand`, as a value of which `fact` is known.
    pub fn narrow(&mut self, operand: Operand, fact: Fact) -> Known {
        let ty = self.lattice.type_of(fact);
        let own = match operand {
            Operand::Result(id) => self.editor.instruction(id).ty,
            Operand::Argument(index) => self.lattice.type_of(self.typed.arguments[index as usize]),
            _ => ty,
        };
        let operand = if let Some(constant) = self.as_constant(fact) {
            constant
        } else if own == ty || self.universe.is_subtype(own, ty) {
            operand
        } else if let Some(earlier) = self.narrowed.iter().rev().take(8).find(|it| (it.0, it.1) == (operand, ty)) {
            earlier.2
        } else {
            let pi = Operand::Result(self.emit(Op::Pi, Outcome::total(fact), [operand]));
            self.narrowed.push((operand, ty, pi));
            pi
        };
        Known { operand, fact }
    }

    fn label(&mut self, block: u32) -> u32 {
        *self.labels[block as usize].get_or_insert_with(|| self.editor.new_label())
    }

    fn translate(&self, operand: Operand) -> Operand {
        if let Operand::Result(index) = operand { self.results[index as usize] } else { operand }
    }

    /// The operand at `at` among all the prepared body's.
    #[inline]
    fn operand(&mut self, at: usize) -> Known {
        let (operand, fact) = (self.prepared.body.all_operands()[at], self.typed.operands[at]);
        match operand {
            Operand::Global(_) | Operand::Static(_) if self.as_constant(fact).is_none() => Known {
                operand: Operand::Result(self.emit(Op::Copy, Outcome::new(fact, Effects::UNKNOWN), [operand])),
                fact,
            },
            Operand::Constant(template) if self.universe.summary(template).loose > 0 => {
                let filled = dispatch::known_values(&self.typed.static_parameters)
                    .map(|it| self.universe.substitute(template, &it));
                Known { operand: Operand::Constant(filled.unwrap_or(template)), fact }
            }
            _ => self.narrow(self.translate(operand), fact),
        }
    }

    fn block(&mut self, block: u32, phis: &mut Vec<(u32, u32)>) -> Result<(), Error> {
        let (body, exit) = (&self.prepared.body, self.typed.exits[block as usize]);
        let end = match exit {
            Exit::Unreached => return Ok(()),
            Exit::StopsAt(end) => end,
            Exit::Ends(_) => body.block(block).end - 1,
        };
        if block > 0 {
            let label = self.label(block);
            self.start_block(label);
        }
        for index in body.block(block).start..end {
            let (instruction, outcome) = (body.instruction(index), self.typed.findings[index as usize].outcome);
            self.origin = instruction.origin;
            self.results[index as usize] = match self.as_constant(outcome.fact) {
                Some(constant) if outcome.effects.is_removable() => constant,
                _ if matches!(instruction.op, Op::Phi | Op::PhiC) => {
                    let phi = self.emit(instruction.op, outcome, []);
                    phis.push((index, phi));
                    Operand::Result(phi)
                }
                _ => self.statement(index, outcome)?,
            };
        }
        match exit {
            Exit::Ends(taken) => self.results[end as usize] = Operand::Result(self.terminator(block, end, taken)),
            _ => _ = self.emit_control(Op::Unreachable, []),
        }
        Ok(())
    }

    fn statement(&mut self, index: u32, outcome: Outcome) -> Result<Operand, Error> {
        let body = &self.prepared.body;
        let (Instruction { op, flags, .. }, operands) = (*body.instruction(index), body.operands(index));
        let id = match op {
            Op::Copy | Op::IsDefined => self.emit(op, outcome, [self.translate(operands[0])]),
            Op::Leave | Op::PopException => {
                let regions = operands.iter().map(|&it| self.translate(it));
                let kept =
                    |&it: &Operand| matches!(it, Operand::Result(id) if self.editor.instruction(id).op == Op::Enter);
                let regions: SmallVec<_, 4> = regions.filter(kept).collect();
                if regions.is_empty() {
                    return Ok(Operand::UNDEFINED);
                }
                self.emit_control(op, regions)
            }
            Op::Upsilon => {
                let at = body.operand_range(index).find(|&at| self.typed.operands[at] != Fact::BOTTOM);
                let value = at.map(|at| self.operand(at));
                self.emit(op, Outcome::total(value.map_or(Fact::BOTTOM, |it| it.fact)), value.map(|it| it.operand))
            }
            _ => {
                let arguments: Arguments = body.operand_range(index).map(|at| self.operand(at)).collect();
                let plan = self.typed.plan(index);
                if op.is_ownership() {
                    self.optimizer.targets.add(self.optimizer.compiler, plan.map_or(&[], Plan::cases));
                    self.optimizer.targets.has_ownership = true;
                    let id = self.emit(op, outcome, arguments.iter().map(|it| it.operand));
                    self.editor
                        .add_flags(id, if op == Op::FunctionRef { Flags::TOTAL } else { flags & Flags::GUARANTEED });
                    return Ok(Operand::Result(id));
                } else if let Some(mut plan) = plan {
                    // Splitting it again would give the rules a new call each time.
                    if self.was_inlined && flags.contains(Flags::NOINLINE) && matches!(plan, Plan::Dispatch { .. }) {
                        plan = &Plan::AsWritten(None);
                    }
                    let result = self.call(op, plan, &arguments, outcome, flags)?;
                    // The callee of a call that stays may yet become known.
                    if flags.contains(Flags::TRANSPARENT)
                        && let Some((call, Op::Call | Op::Invoke)) = self.editor.definition(result)
                        && self.editor.instruction(call).origin == self.origin
                    {
                        self.editor.add_flags(call, Flags::TRANSPARENT);
                    }
                    return Ok(result);
                }
                // Only a foreign call is all that its effects say. Other opaque instructions mark places.
                let head = arguments.first().and_then(|it| self.universe.as_symbol(it.fact.constant()?));
                let is_marker = op == Op::Opaque && head != Some("foreigncall") && outcome.fact == Fact::ANY;
                let effects = if is_marker { outcome.effects - Effects::EFFECT_FREE } else { outcome.effects };
                self.emit(op, Outcome { effects, ..outcome }, arguments.iter().map(|it| it.operand))
            }
        };
        Ok(Operand::Result(id))
    }

    fn terminator(&mut self, block: u32, index: u32, taken: [bool; 2]) -> u32 {
        let body = &self.prepared.body;
        let Instruction { op, origin, .. } = *body.instruction(index);
        self.origin = origin;
        let start = body.operand_range(index).start;
        let is_reached = |target: u32| self.typed.exits[target as usize] != Exit::Unreached;
        let targets = body
            .successors(block)
            .zip(taken)
            .filter(|&(target, taken)| (taken || op == Op::Enter) && is_reached(target));
        let targets: SmallVec<u32, 2> = targets.map(|(target, _)| target).collect();
        let mut operands: SmallVec<Operand, 3> = targets.iter().map(|&it| Operand::Block(self.label(it))).collect();
        match op {
            Op::Return => {
                let value = self.operand(start).operand;
                return self.emit_control(op, [value]);
            }
            Op::Branch => {
                let condition = self.operand(start);
                let is_bool = self.lattice.is_within(condition.fact, Term::BOOL);
                if targets.len() == 2 {
                    let flags = if is_bool { Flags::NOTHROW } else { Flags::empty() };
                    let branch = Instruction { flags, ..Instruction::new(op, origin) };
                    return self.editor.append(branch, [condition.operand].into_iter().chain(operands));
                } else if !is_bool {
                    let asserted = Outcome::new(self.lattice.meet(condition.fact, Term::BOOL), Effects::THROWS);
                    self.builtin(Builtin::TypeAssert, asserted, [condition.operand, Operand::Constant(Term::BOOL)]);
                }
            }
            Op::Enter if targets.len() == 2 => {
                operands.extend(body.operand_range(index).nth(2).map(|at| self.operand(at).operand));
                return self.emit_control(op, operands);
            }
            _ => {}
        }
        self.emit_control(if operands.is_empty() { Op::Unreachable } else { Op::Goto }, operands)
    }

    /// Gives a phi its operands, now that all blocks are written.
    fn connect(&mut self, index: u32, phi: u32) {
        let body = &self.prepared.body;
        let mut operands = SmallVec::<Operand, 8>::new();
        if body.instruction(index).op == Op::PhiC {
            operands.extend(
                body.operands(index).iter().map(|&it| self.translate(it)).filter(|&it| it != Operand::UNDEFINED),
            );
        } else {
            for at in body.operand_range(index).step_by(2) {
                let (edge, fact) = (&body.all_operands()[at..], self.typed.operands[at + 1]);
                let Operand::Block(from) = edge[0] else { continue };
                let Operand::Result(jump) = self.results[body.block(from).end as usize - 1] else { continue };
                let value = match (self.as_constant(fact), edge[1]) {
                    _ if fact == Fact::BOTTOM => continue,
                    (Some(constant), _) => constant,
                    (None, read @ (Operand::Global(_) | Operand::Static(_))) => {
                        let copy =
                            Instruction { ty: self.lattice.type_of(fact), ..Instruction::new(Op::Copy, self.origin) };
                        Operand::Result(self.editor.insert(jump, copy, [read]))
                    }
                    (None, value) => self.translate(value),
                };
                operands.extend([Operand::Block(jump), value]);
            }
        }
        self.editor.set_operands(phi, operands);
    }
}
