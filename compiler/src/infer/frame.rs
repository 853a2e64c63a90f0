//! Abstract interpretation of one body to a fixed point.
//!
//! Each SSA value has one fact. Phis only ever grow, and a block is visited again when a value that it uses, or what
//! is known on an edge into it, has changed. So the last visit of each block saw final facts.

use std::sync::Arc;

use inferry_ir::{Flags, MethodHead, Op, Operand, StaticParameter, Term};
use smallvec::SmallVec;

use super::{Exit, Finding, Run, Typed, refinements::Refinements};
use crate::{
    Error, Place,
    cache::{Key, Outcome, Variant},
    dispatch,
    effects::Effects,
    lattice::{Fact, Facts, Value},
    optimize,
    prepare::{MethodId, Prepared},
};

/// A phi that still grows after its block has been visited this often becomes `Any`.
const MOST_VISITS: u8 = 32;

#[derive(Clone, Default)]
struct Block {
    reached: bool,
    dirty: bool,
    visits: u8,
    /// What is known on the edge to each target, if it can be taken.
    outgoing: [Option<Refinements>; 2],
}

pub(super) struct Frame<'r, 'a> {
    pub run: &'r mut Run<'a>,
    pub head: &'a MethodHead,
    pub prepared: &'a Prepared,
    pub typed: Typed,
    /// What is known at the instruction being inferred, beyond the values' own facts.
    pub known: Refinements,
    /// Whether the body makes `TypeVar`s, which are told apart only within it.
    pub makes_variables: bool,
    /// Whether a call lacks an answer from the client. What does not use its result is still inferred, to find more
    /// questions for the same round.
    waiting: bool,
    blocks: SmallVec<Block, 1>,
    first_dirty: u32,
    /// For each `PhiC`, what it may hold when an exception is thrown.
    thrown: SmallVec<(Value, Fact), 2>,
    result: Outcome,
}

pub(super) fn infer(run: &mut Run, key: &Key, statics: &Arc<[StaticParameter]>) -> (Outcome, Option<Typed>) {
    let passed = match &key.variant {
        Variant::Refined { arguments, .. } => arguments.clone(),
        _ => run.lattice.elements(key.signature).unwrap_or_default(),
    };
    let owner = if let Variant::Inlined { owner, from } = key.variant {
        run.depend_on(from);
        Some(owner)
    } else {
        let is_open = passed.last().is_some_and(|&last| run.lattice.as_repeated(last).is_some());
        run.body_owner(key.method, key.signature, !is_open && dispatch::is_settled(statics))
    };
    match owner {
        None => (Outcome::UNKNOWN, None),
        Some(owner) if run.context().rules.is_empty() => infer_body(run, owner, passed, statics),
        Some(owner) => run.with_rules(key, owner, |run, owner| infer_body(run, owner, passed.clone(), statics)),
    }
}

fn infer_body(
    run: &mut Run,
    owner: MethodId,
    mut passed: Facts,
    statics: &Arc<[StaticParameter]>,
) -> (Outcome, Option<Typed>) {
    let (lattice, known) = (run.lattice, run.compiler.methods.get(owner));
    let tail = passed.last().and_then(|&last| lattice.as_repeated(last));
    let Some(prepared) = known.prepared(run.universe) else { return (Outcome::UNKNOWN, None) };
    if prepared.body.instructions().len() > run.compiler.limits.instructions as usize {
        let calls = vec![Place { method: known.method.head.key, statement: 0 }];
        run.fail(Error::TooLarge { limit: run.compiler.limits.instructions, calls });
        return (Outcome::UNKNOWN, None);
    }
    let head = &known.method.head;
    let fixed = head.argument_count as usize - usize::from(head.vararg);
    while let Some(element) = tail.filter(|_| passed.len() <= fixed) {
        passed.insert(passed.len() - 1, lattice.of_type(element));
    }
    if passed.len() < fixed {
        return (Outcome::UNKNOWN, None);
    }
    let mut arguments = Facts::from(&passed[..fixed]);
    arguments.extend(head.vararg.then(|| lattice.tuple(&passed[fixed..])));

    let body = &prepared.body;
    let typed = Typed {
        owner,
        static_parameters: statics.clone(),
        arguments,
        findings: vec![Finding::UNREACHED; body.instructions().len()],
        operands: vec![Fact::BOTTOM; body.all_operands().len()],
        exits: vec![Exit::Unreached; body.block_count() as usize],
        plans: Vec::new(),
        estimate: 0,
        transparent_recursion: false,
        rewriting: None,
    };
    let mut frame = Frame {
        run,
        head,
        prepared,
        typed,
        known: Refinements::default(),
        makes_variables: false,
        waiting: false,
        blocks: std::iter::repeat_n(Block::default(), body.block_count() as usize).collect(),
        first_dirty: 0,
        thrown: SmallVec::new(),
        result: Outcome::total(Fact::BOTTOM),
    };
    frame.reach(0);
    while let Some(block) = (frame.first_dirty..body.block_count()).find(|&it| frame.blocks[it as usize].dirty) {
        frame.first_dirty = block + 1;
        if !frame.run.proceed(body.block(block).len()) {
            return (Outcome::UNKNOWN, None);
        }
        frame.run.statistics.iterations += 1;
        frame.visit(block);
    }
    frame.finish()
}

impl Frame<'_, '_> {
    fn finish(mut self) -> (Outcome, Option<Typed>) {
        let lattice = self.run.lattice;
        let Outcome { mut fact, mut effects } = self.result;
        // Native code is held only to the type of what it returns, should it answer `return_type` otherwise.
        let rests_on_inference = !effects.contains(Effects::NO_RETURN_TYPE_CALL) && fact.constant().is_none();
        let has_variable = self.makes_variables && fact.constant().is_none_or(|it| !lattice.universe.is_closed(it));
        if rests_on_inference || has_variable {
            fact = lattice.widen_to_type(fact);
        }
        // Writes that can reach only what the call itself allocated are invisible to the caller.
        if effects.writes_only_locally()
            && !effects.contains(Effects::EFFECT_FREE)
            && self.typed.arguments.iter().all(|&argument| self.run.is_immutable(argument))
        {
            effects |= Effects::EFFECT_FREE;
        }
        // The allocator would leave a list that shrinks where it is.
        let mut plans = Vec::with_capacity(self.typed.plans.len());
        plans.append(&mut self.typed.plans);
        self.typed.plans = plans;
        optimize::assess(self.run, self.prepared, &mut self.typed);
        let effects = self.run.with_promises(Outcome { fact, effects }, self.head.flags).effects;
        (Outcome::new(fact, effects), Some(self.typed))
    }

    fn reach(&mut self, block: u32) {
        self.blocks[block as usize].reached = true;
        self.touch(block);
    }

    #[inline]
    fn touch(&mut self, block: u32) {
        let state = &mut self.blocks[block as usize];
        if state.reached {
            state.dirty = true;
            self.first_dirty = self.first_dirty.min(block);
        }
    }

    /// What is known of a value here.
    #[inline]
    pub fn fact(&self, value: Value) -> Fact {
        self.known.get(value).unwrap_or_else(|| match value.checked_sub(self.prepared.argument_count) {
            Some(index) => self.typed.findings[index as usize].outcome.fact,
            None => self.typed.arguments[value as usize],
        })
    }

    /// Notes that a value satisfies `learnt` from here on. Returns false if it cannot.
    pub fn refine(&mut self, value: Value, learnt: Fact) -> bool {
        let known = self.fact(value);
        let narrowed = self.run.lattice.narrow(known, learnt);
        if narrowed != known && self.prepared.users(value).len() > 1 {
            self.known.set(value, narrowed);
        }
        match (known, narrowed.constant().and_then(Term::as_bool)) {
            (Fact::Test(id), Some(holds)) => {
                let test = self.run.lattice.test(id);
                inferry_ir::recurse(|| self.refine(test.subject, if holds { test.if_true } else { test.if_false }))
            }
            _ => narrowed != Fact::BOTTOM,
        }
    }

    /// Sets an instruction's fact, and queues the blocks that have used another, except the one being visited.
    #[inline]
    fn define(&mut self, index: u32, fact: Fact, visiting: Option<u32>) {
        let earlier = std::mem::replace(&mut self.typed.findings[index as usize].outcome.fact, fact);
        if earlier != fact && (earlier != Fact::BOTTOM || visiting.is_none()) {
            let users = self.prepared.users(self.prepared.argument_count + index);
            users.iter().filter(|&&user| Some(user) != visiting).for_each(|&user| self.touch(user));
        }
    }

    /// What still holds of a value after the statements that made it have run again. A `TypeVar` is known by the
    /// statement that made it, which makes another each time.
    pub fn in_any_iteration(&self, fact: Fact) -> Fact {
        let lattice = self.run.lattice;
        if self.makes_variables && lattice.mentions_variable(fact) { lattice.widen_to_type(fact) } else { fact }
    }

    /// Adds a possible value to a phi of either kind.
    pub fn widen_phi(&mut self, index: u32, fact: Fact, visits: u8) {
        let earlier = self.typed.findings[index as usize].outcome.fact;
        let joined = self.run.lattice.join(earlier, fact);
        self.define(index, if joined != earlier && visits >= MOST_VISITS { Fact::ANY } else { joined }, None);
    }

    fn visit(&mut self, block: u32) {
        let (prepared, lattice) = (self.prepared, self.run.lattice);
        let state = &mut self.blocks[block as usize];
        (state.dirty, state.visits) = (false, state.visits.saturating_add(1));
        let visits = state.visits;
        self.known = self.known_on_entry(block);
        for index in prepared.body.block(block) {
            let instruction = prepared.body.instruction(index);
            match instruction.op {
                Op::Phi => continue,
                Op::PhiC => {
                    let value = prepared.argument_count + index;
                    let thrown = self.thrown.iter().find(|it| it.0 == value).map_or(Fact::ANY, |it| it.1);
                    let any = self.typed.findings[index as usize].outcome.fact;
                    self.known.set(value, lattice.narrow(any, thrown));
                    continue;
                }
                _ => {}
            }
            let (operands, reading) = self.read_operands(index);
            if operands.contains(&Fact::BOTTOM) && instruction.op != Op::Upsilon {
                if self.waiting && !instruction.op.is_terminator() {
                    continue;
                }
                return self.stop(block, index);
            }
            self.happen(index, reading);
            if instruction.op.is_terminator() {
                return self.terminate(block, index, &operands);
            }
            self.run.stack.waiting = false;
            let outcome = self.statement(index, &operands, visits);
            if self.run.stack.waiting {
                self.waiting = true;
                continue;
            }
            let outcome = self.run.with_promises(outcome, instruction.flags);
            self.happen(index, outcome.effects);
            self.typed.findings[index as usize].outcome.effects = outcome.effects & reading;
            self.define(index, outcome.fact, Some(block));
            if outcome.fact == Fact::BOTTOM {
                return self.stop(block, index + 1);
            }
        }
    }

    /// An SSA value defined before a loop is the same all through it, so back edges have nothing to add.
    fn known_on_entry(&self, block: u32) -> Refinements {
        let prepared = self.prepared;
        let mut known: Option<Refinements> = None;
        for &(from, position) in prepared.entries(block).iter().filter(|it| it.0 < block) {
            match (&mut known, &self.blocks[from as usize].outgoing[position as usize]) {
                (Some(known), Some(other)) => known.merge(self.run.lattice, other),
                (None, other) => known.clone_from(other),
                _ => {}
            }
        }
        let mut known = known.unwrap_or_default();
        let is_header = prepared.entries(block).iter().any(|it| it.0 >= block);
        if is_header || prepared.is_handler(block) {
            // What `Upsilon`s have set changes in a loop, and in a region before its handler is entered. A loop with
            // several entries has no "before" at all.
            let is_phic = |value: Value| {
                value
                    .checked_sub(prepared.argument_count)
                    .is_some_and(|at| prepared.body.instruction(at).op == Op::PhiC)
            };
            known.retain(|value| (prepared.reducible || !is_header) && !is_phic(value));
        }
        known
    }

    fn stop(&mut self, block: u32, at: u32) {
        self.typed.exits[block as usize] = Exit::StopsAt(at);
    }

    /// Accounts for the effects of the instruction at `index`.
    #[inline]
    fn happen(&mut self, index: u32, effects: Effects) {
        match self.prepared.handler(index) {
            Some(handler) if !effects.contains(Effects::NOTHROW) => {
                self.result.effects &= effects | Effects::NOTHROW;
                self.throw_to(handler);
            }
            _ => self.result.effects &= effects,
        }
    }

    fn throw_to(&mut self, handler: u32) {
        let (prepared, visits) = (self.prepared, self.blocks[handler as usize].visits);
        let mut changed = !self.blocks[handler as usize].reached;
        for index in prepared.body.block(handler).take_while(|&at| prepared.body.instruction(at).op == Op::PhiC) {
            let value = prepared.argument_count + index;
            let at = self.thrown.iter().position(|it| it.0 == value).unwrap_or_else(|| {
                self.thrown.push((value, Fact::BOTTOM));
                self.thrown.len() - 1
            });
            let held = self.known.get(value).filter(|_| visits < MOST_VISITS).unwrap_or(Fact::ANY);
            let joined = self.run.lattice.join(self.thrown[at].1, held);
            changed |= std::mem::replace(&mut self.thrown[at].1, joined) != joined;
        }
        if changed {
            self.reach(handler);
        }
    }

    fn terminate(&mut self, block: u32, index: u32, operands: &[Fact]) {
        let (prepared, lattice) = (self.prepared, self.run.lattice);
        let mut taken = [false; 2];
        match (prepared.body.instruction(index).op, operands) {
            (Op::Return, &[fact]) => {
                let fixed = prepared.argument_count - u32::from(self.head.vararg);
                let is_about_argument = matches!(fact, Fact::Test(id) if lattice.test(id).subject < fixed);
                self.result.fact =
                    lattice.join(self.result.fact, if is_about_argument { fact } else { fact.standalone() });
            }
            (Op::Branch, &[condition, ..]) => {
                let operand = prepared.body.operands(index)[0];
                let effects = self.branch_effects(operand, condition);
                self.typed.findings[index as usize].outcome.effects = effects;
                self.happen(index, effects);
                for (position, holds) in [true, false].into_iter().enumerate() {
                    let before = self.known.clone();
                    taken[position] = match prepared.value(operand) {
                        Some(value) if condition.constant().is_none() => self.refine(value, Fact::bool(holds)),
                        _ => lattice.leq(Fact::bool(holds), condition),
                    };
                    let known = std::mem::replace(&mut self.known, before);
                    self.take_edge(block, position, taken[position].then_some(known));
                }
            }
            (Op::Goto, _) => {
                taken[0] = true;
                self.take_edge(block, 0, Some(self.known.clone()));
            }
            (Op::Enter, _) => {
                self.define(index, Fact::ANY, Some(block));
                taken[0] = true;
                self.take_edge(block, 0, Some(self.known.clone()));
                let handler = prepared.body.successors(block).nth(1).unwrap_or(block);
                if self.blocks[block as usize].outgoing[1].replace(self.known.clone()).as_ref() != Some(&self.known) {
                    self.touch(handler);
                }
                // A region that sets a scope must stay, whether or not anything in it throws.
                if operands.len() > 2 {
                    self.result.effects &= Effects::UNKNOWN;
                    self.throw_to(handler);
                }
            }
            _ => {}
        }
        self.typed.exits[block as usize] = Exit::Ends(taken);
    }

    fn branch_effects(&self, operand: Operand, condition: Fact) -> Effects {
        // Which way a test of `BoundsCheck` goes depends on the caller, so the call cannot be folded on its own.
        let asks_caller =
            matches!(operand, Operand::Result(at) if self.prepared.body.instruction(at).op == Op::BoundsCheck);
        let effects = if asks_caller && condition == Fact::BOOL { Effects::OBSERVES } else { Effects::TOTAL };
        effects.nothrow_if(self.run.lattice.is_within(condition, Term::BOOL))
    }

    fn take_edge(&mut self, block: u32, position: usize, known: Option<Refinements>) {
        let (prepared, body) = (self.prepared, &self.prepared.body);
        let (Some(known), Some(target)) = (known, body.successors(block).nth(position)) else { return };
        let is_back_edge = target <= block;
        let flags = self.head.flags | body.instruction(body.block(block).end - 1).flags;
        if is_back_edge && !flags.intersects(Flags::TERMINATES_LOCALLY | Flags::TERMINATES) {
            self.result.effects -= Effects::TERMINATES;
        }
        let outer = std::mem::replace(&mut self.known, known);
        let start = body.block(target).start;
        let mut incoming = SmallVec::<(u32, Fact), 4>::new();
        for phi in body.block(target).take_while(|&at| body.instruction(at).op == Op::Phi) {
            let Some(at) = body.operands(phi).iter().position(|&it| it == Operand::Block(block)) else { continue };
            let (mut fact, effects) = self.read_operand(body.operands(phi)[at + 1]);
            self.typed.operands[body.operand_range(phi).start + at + 1] = fact;
            self.result.effects &= effects;
            // Going round a loop defines its values anew, and a test of the old one says nothing about the new.
            if let Fact::Test(id) = fact
                && is_back_edge
                && self.run.lattice.test(id).subject >= prepared.argument_count + start
            {
                fact = Fact::BOOL;
            }
            incoming.push((phi, if is_back_edge { self.in_any_iteration(fact) } else { fact }));
        }
        let visits = self.blocks[target as usize].visits;
        incoming.into_iter().for_each(|(phi, fact)| self.widen_phi(phi, fact, visits));
        let known = Some(std::mem::replace(&mut self.known, outer));
        let outgoing = &mut self.blocks[block as usize].outgoing[position];
        if *outgoing != known {
            *outgoing = known;
            if !is_back_edge || !self.blocks[target as usize].reached {
                self.reach(target);
            }
        }
    }
}
