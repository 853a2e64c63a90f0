//! The mechanics of inlining. Which calls to inline is for the passes to say.

use smallvec::SmallVec;

use super::{Editor, State};
use crate::{Body, Flags, Instruction, Op, Operand, Origin, Site, Term};

/// A callee to put in place of a call. Its body must have no slots and read no static parameter.
pub struct Splice<'a> {
    pub body: &'a Body,
    /// What its site records: a `Node::Method` or `Node::Instance`.
    pub callee: Term,
    /// One for each of its arguments.
    pub arguments: &'a [Operand],
    /// What its `BoundsCheck`s become, unless they are left for a further caller to settle.
    pub bounds_check: Option<bool>,
}

impl Editor {
    /// Replaces the instruction `call` by a copy of the callee's body.
    pub fn splice(&mut self, call: u32, splice: &Splice) {
        let Splice { body, callee, arguments, bounds_check } = *splice;
        let Instruction { origin, ty, .. } = *self.instruction(call);
        self.sites.push(Site { call: origin, callee });
        let own_site = self.sites.len() as u32;
        let moved = |origin: Origin| Origin { site: origin.site + own_site, ..origin };
        self.sites.extend(body.sites.iter().map(|site| Site { call: moved(site.call), callee: site.callee }));
        let first = self.copy_in(
            body,
            call,
            |operand| match operand {
                Operand::Argument(index) => arguments[index as usize],
                other => other,
            },
            |instruction| Instruction { origin: moved(instruction.origin), ..instruction },
        );
        let mut returns = SmallVec::<[u32; 4]>::new();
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
        // The call's type may say more than the callee's own result does.
        match result {
            Operand::Result(id) if self.instruction(id).ty == ty => self.replace(call, result),
            Operand::Constant(_) => self.replace(call, result),
            _ => self.rewrite(call, Instruction { op: Op::Pi, flags: Flags::TOTAL, ty, origin }, [result]),
        }
    }

    /// Starts a block at `call`, makes each return a jump to it, and gives the phi of what they returned.
    fn join_returns(&mut self, call: u32, returns: &[u32]) -> Operand {
        let after = self.new_label();
        self.place(after, call);
        let mut edges = SmallVec::<[Operand; 8]>::new();
        for &id in returns {
            edges.extend([Operand::Block(id), self.raw_operands(id)[0]]);
            self.rewrite(id, Instruction::new(Op::Goto, self.instruction(id).origin), [Operand::Block(after)]);
        }
        let phi = Instruction { op: Op::Phi, flags: Flags::TOTAL, ..*self.instruction(call) };
        Operand::Result(self.insert(call, phi, edges))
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
        self.entries.reserve(body.instructions().len() + body.block_count() as usize);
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
        first
    }
}
