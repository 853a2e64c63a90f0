//! The mechanics of inlining. Which calls to inline is for the passes to say.

use smallvec::SmallVec;

use super::{Editor, Observer, State};
use crate::{Body, Flags, Instruction, Op, Operand, Origin, Site, Term};

/// A callee to put in place of a call. Its body must have no slots and read no static parameter.
pub struct Splice<'a> {
    pub body: &'a Body,
    /// What its site records: a `Node::Method` or `Node::Instance`. Without one, the copy has the call's origin.
    pub callee: Option<Term>,
    /// One for each of its arguments.
    pub arguments: &'a [Operand],
    /// The type that the call's result is known to have, which may say more than the callee's own result does.
    pub result: Term,
    /// What its `BoundsCheck`s become, unless they are left for a further caller to settle.
    pub bounds_check: Option<bool>,
}

impl<O: Observer> Editor<O> {
    /// Replaces the instruction `call` by a copy of the callee's body. Returns the id of the copy of its first
    /// instruction; the others follow in order.
    pub fn splice(&mut self, call: u32, splice: &Splice) -> u32 {
        let Splice { body, callee, arguments, result: ty, bounds_check } = *splice;
        let origin = self.instruction(call).origin;
        let own_site = self.sites.len() as u32 + 1;
        let moved = |own: Origin| if callee.is_some() { Origin { site: own.site + own_site, ..own } } else { origin };
        if let Some(callee) = callee {
            self.sites.push(Site { call: origin, callee });
            self.sites.extend(body.sites.iter().map(|site| Site { call: moved(site.call), callee: site.callee }));
        }
        let first = self.copy_in(
            body,
            call,
            |operand| match operand {
                Operand::Argument(index) => arguments[index as usize],
                other => other,
            },
            |instruction| Instruction { origin: moved(instruction.origin), ..instruction },
        );
        let mut returns = SmallVec::<u32, 4>::new();
        for (id, instruction) in (first..).zip(body.instructions()) {
            match (instruction.op, bounds_check) {
                (Op::Return, _) => returns.push(id),
                (Op::BoundsCheck, Some(checked)) => self.replace(id, Operand::Constant(Term::bool(checked))),
                _ => {}
            }
        }
        let result = match returns[..] {
            [only] if self.next(only) == call => {
                self.erase(only);
                self.raw_operands(only)[0]
            }
            _ => self.join_returns(call, &returns),
        };
        match result {
            Operand::Result(id) if self.instruction(id).ty == ty => self.replace(call, result),
            _ if ty == Term::ANY => self.replace(call, result),
            Operand::Constant(_) => self.replace(call, result),
            _ => self.rewrite(call, Instruction { op: Op::Pi, flags: Flags::TOTAL, ty, origin }, [result]),
        }
        first
    }

    /// Starts a block at `call`, makes each return a jump to it, and gives what they returned.
    fn join_returns(&mut self, call: u32, returns: &[u32]) -> Operand {
        let after = self.new_label();
        self.place(after, call);
        let mut edges = SmallVec::<Operand, 8>::new();
        for &id in returns {
            edges.extend([Operand::Block(id), self.raw_operands(id)[0]]);
            self.rewrite(id, Instruction::new(Op::Goto, self.instruction(id).origin), [Operand::Block(after)]);
        }
        let phi = Instruction { op: Op::Phi, flags: Flags::TOTAL, ..*self.instruction(call) };
        match edges[..] {
            [] => Operand::UNDEFINED,
            [_, only] => only,
            _ => Operand::Result(self.insert(call, phi, edges)),
        }
    }

    /// Copies a body in front of `before`, its entry block continuing the block there. Returns the id of its first
    /// instruction; the others follow in order.
    pub(super) fn copy_in(
        &mut self,
        body: &Body,
        before: u32,
        other_operand: impl Fn(Operand) -> Operand,
        adapt: impl Fn(Instruction) -> Instruction,
    ) -> u32 {
        let first = self.entries.len() as u32;
        let label = |block: u32| first + body.instructions().len() as u32 + block - 1;
        self.nodes.entries.reserve(body.instructions().len() + body.block_count() as usize);
        for (index, &instruction) in (0..).zip(body.instructions()) {
            let operands = body.operands(index).iter().map(|&operand| match operand {
                Operand::Result(index) => Operand::Result(first + index),
                Operand::Block(block) if instruction.op == Op::Phi => Operand::Block(first + body.block(block).end - 1),
                Operand::Block(block) => Operand::Block(label(block)),
                other => other_operand(other),
            });
            let id = self.allocate(adapt(instruction), operands, State::Live);
            self.place(id, before);
        }
        for block in 1..body.block_count() {
            let label = self.new_label();
            self.place(label, first + body.block(block).start);
        }
        if O::IS_PRESENT {
            (first..first + body.instructions().len() as u32).for_each(|id| self.announce(id));
        }
        first
    }
}
