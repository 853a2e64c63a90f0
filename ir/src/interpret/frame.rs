//! Runs one body, instruction by instruction.

use smallvec::SmallVec;

use super::{
    Code,
    machine::Machine,
    value::{Exception, Fault, Flow, Stop, Value, Values, known, require},
};
use crate::{Meaning, Node, Op, Operand, Place, StaticParameter, Term, recurse};

/// A running body. Its values are on the machine's stack, from the offsets given here.
pub(super) struct Frame<'c> {
    pub code: Code<'c>,
    arguments: usize,
    slots: usize,
    results: usize,
    /// The handlers of the exception regions that are open, innermost last.
    handlers: SmallVec<u32, 4>,
    /// The `Upsilon`s that have run, latest last.
    upsilons: Vec<u32>,
}

impl Frame<'_> {
    /// Where an instruction was written, unless it is part of how the prelude calls a closure.
    pub fn place(&self, index: u32) -> Option<Place> {
        let Code { head, body, .. } = self.code;
        (head.namespace != Term::COUNTED).then(|| body.instruction(index).origin.place(&body.sites, head.key))
    }
}

enum Exit {
    Jump(u32),
    Return(Value),
}

fn block_operand(operand: Operand) -> Flow<u32> {
    match operand {
        Operand::Block(block) => Ok(block),
        _ => Err(Stop::Unknown),
    }
}

impl Machine<'_> {
    /// Runs `code` on a function and its arguments.
    pub(super) fn execute(&mut self, code: Code<'_>, call: &[Value]) -> Flow<Value> {
        let count = code.head.argument_count as usize;
        let fixed = count.saturating_sub(code.head.vararg.into());
        require(call.len() == fixed || code.head.vararg && call.len() > fixed, Stop::Unknown)?;
        let tail = code.head.vararg.then(|| self.tuple(&call[fixed..])).transpose()?;

        let arguments = self.stack.len();
        let (slots, results) = (arguments + count, arguments + count + code.body.slots.len());
        let end = results + code.body.instructions().len();
        require(end <= self.most_values, Stop::Unknown)?;
        self.spend_in_bulk(end - arguments)?;
        self.stack.extend(call[..fixed].iter().copied().chain(tail));
        self.stack.resize(end, Value::Undefined);

        let mut frame = Frame { code, arguments, slots, results, handlers: SmallVec::new(), upsilons: Vec::new() };
        let result = self.nested(|machine| machine.run_blocks(&mut frame));
        self.stack.truncate(arguments);
        result
    }

    /// Runs `work` one call deeper.
    pub(super) fn nested(&mut self, work: impl FnOnce(&mut Self) -> Flow<Value>) -> Flow<Value> {
        require(self.depth < self.deepest_call, Stop::Unknown)?;
        self.depth += 1;
        let result = recurse(|| work(self));
        self.depth -= 1;
        result
    }

    fn run_blocks(&mut self, frame: &mut Frame<'_>) -> Flow<Value> {
        let (mut previous, mut block) = (None, 0);
        loop {
            match self.run_block(frame, previous, block) {
                Ok(Exit::Jump(next)) => (previous, block) = (Some(block), next),
                Ok(Exit::Return(value)) => return known((value != Value::Undefined).then_some(value)),
                Err(Stop::Throw(exception)) => {
                    let handler = frame.handlers.pop().ok_or(Stop::Throw(exception))?;
                    self.exceptions.push(exception);
                    self.stopped_at = None;
                    (previous, block) = (None, handler);
                }
                Err(Stop::Unknown) => return Err(Stop::Unknown),
            }
        }
    }

    fn run_block(&mut self, frame: &mut Frame<'_>, previous: Option<u32>, block: u32) -> Flow<Exit> {
        let body = frame.code.body;
        let range = body.block(block);
        self.spend(range.len())?;

        let mut phis = Values::new();
        for index in range.clone().take_while(|&index| body.instruction(index).op == Op::Phi) {
            let edge = body
                .operands(index)
                .as_chunks::<2>()
                .0
                .iter()
                .find(|edge| Some(edge[0]) == previous.map(Operand::Block));
            phis.push(edge.map_or(Ok(Value::Undefined), |edge| self.read(frame, edge[1]))?);
        }
        for (index, &value) in range.clone().zip(&phis) {
            self.assign(frame, index, value)?;
        }

        let last = range.end - 1;
        for index in range.start + phis.len() as u32..last {
            let value = self.step(frame, index).inspect_err(|_| self.note_stop(frame, index))?;
            self.assign(frame, index, value)?;
        }

        let target = match (body.instruction(last).op, body.operands(last)) {
            (Op::Return, &[value]) => return self.read(frame, value).map(Exit::Return),
            (Op::Goto, &[target]) => target,
            (Op::Branch, &[condition, then, otherwise]) => {
                if self.read(frame, condition)?.as_bool()? {
                    then
                } else {
                    otherwise
                }
            }
            (Op::Enter, &[inside, handler, ref scope @ ..]) => {
                self.read_all(frame, scope)?;
                frame.handlers.push(block_operand(handler)?);
                self.stack[frame.results + last as usize] = Value::int(self.exceptions.len() as i64);
                inside
            }
            _ => return Err(Stop::Unknown),
        };
        block_operand(target).map(Exit::Jump)
    }

    /// An instruction's type is a promise, and what follows a broken one is undefined.
    #[inline]
    fn assign(&mut self, frame: &Frame<'_>, index: u32, value: Value) -> Flow<()> {
        let ty = frame.code.body.instruction(index).ty;
        if ty != Term::ANY && value != Value::Undefined && self.universe.is_closed(ty) {
            require(self.isa(value, ty)?, Stop::Unknown)?;
        }
        self.stack[frame.results + index as usize] = value;
        Ok(())
    }

    /// Runs an instruction that is neither a phi nor a terminator. One without a result gives `Undefined`.
    fn step(&mut self, frame: &mut Frame<'_>, index: u32) -> Flow<Value> {
        let body = frame.code.body;
        match (body.instruction(index).op, body.operands(index)) {
            (Op::Call, call) => {
                let call = self.read_all(frame, call)?;
                return self.check_callee(call[0]).and_then(|()| self.call(&call));
            }
            (Op::Invoke, &[Operand::Constant(instance), ref call @ ..]) => {
                let Node::Instance { method, .. } = self.universe[instance] else { return Err(Stop::Unknown) };
                let call = self.read_all(frame, call)?;
                return self.check_callee(call[0]).and_then(|()| self.call_method(&call, Some(method)));
            }
            (Op::New, &[ty, ref fields @ ..]) => {
                let (ty, fields) = (self.read(frame, ty)?, self.read_all(frame, fields)?);
                return self.construct(ty, &fields);
            }
            (Op::SplatNew, &[ty, fields]) => {
                let (ty, fields) = (self.read(frame, ty)?, self.read(frame, fields)?);
                return self.construct_from_tuple(ty, fields);
            }
            (Op::Copy | Op::Pi, &[value]) => return self.read(frame, value),
            (Op::IsDefined, &[operand]) => return self.is_assigned(frame, operand).map(Value::bool),
            (Op::PhiC, upsilons) => {
                let latest = frame.upsilons.iter().map(|&at| Operand::Result(at)).rfind(|at| upsilons.contains(at));
                return latest.map_or(Ok(Value::Undefined), |upsilon| self.read(frame, upsilon));
            }
            (Op::Upsilon, value) => {
                frame.upsilons.retain(|&earlier| earlier != index);
                frame.upsilons.push(index);
                return value.first().map_or(Ok(Value::Undefined), |&value| self.read(frame, value));
            }
            (Op::Caught, _) => return self.caught(),
            (Op::BoundsCheck, _) => return Ok(Value::bool(true)),
            (Op::Opaque, &[Operand::Constant(head), ref operands @ ..]) => return self.opaque(frame, head, operands),
            (Op::Store, &[Operand::Slot(slot), value]) => {
                let value = self.read(frame, value)?;
                require(value != Value::Undefined, Stop::Unknown)?;
                self.stack[frame.slots + slot as usize] = value;
                return Ok(value);
            }
            (Op::Clear, &[Operand::Slot(slot)]) => self.stack[frame.slots + slot as usize] = Value::Undefined,
            (Op::CheckDefined, &[_, condition, ..]) => {
                require(self.read(frame, condition)?.as_bool()?, Fault::UndefVar)?
            }
            (Op::Leave, enters) => {
                let count = enters.iter().filter(|enter| matches!(enter, Operand::Result(_))).count();
                frame.handlers.truncate(frame.handlers.len().saturating_sub(count));
            }
            (Op::PopException, &[enter]) => {
                let handled = self.read(frame, enter)?.as_int()?;
                self.exceptions.truncate(handled as usize);
            }
            (op, operands) if op.is_ownership() => {
                return self.read_all(frame, operands).and_then(|values| self.ownership(frame, index, &values));
            }
            _ => return Err(Stop::Unknown),
        }
        Ok(Value::Undefined)
    }

    #[cold]
    fn note_stop(&mut self, frame: &Frame<'_>, index: u32) {
        self.stopped_at = self.stopped_at.or(frame.place(index));
    }

    #[inline]
    pub(super) fn read(&mut self, frame: &Frame<'_>, operand: Operand) -> Flow<Value> {
        match operand {
            Operand::Result(at) => Ok(self.stack[frame.results + at as usize]),
            Operand::Argument(at) => Ok(self.stack[frame.arguments + at as usize]),
            Operand::Constant(term) => Ok(self.import(term)),
            Operand::Slot(at) => match self.stack[frame.slots + at as usize] {
                Value::Undefined => Err(Fault::UndefVar.into()),
                value => Ok(value),
            },
            Operand::Global(global) => self.global(global),
            Operand::Static(at) => match *known(frame.code.static_parameters.get(at as usize))? {
                StaticParameter::Known(value) => Ok(self.import(value)),
                StaticParameter::Within { always_defined: false, .. } => Err(Fault::UndefVar.into()),
                StaticParameter::Within { .. } => Err(Stop::Unknown),
            },
            Operand::Block(_) => Err(Stop::Unknown),
        }
    }

    /// Reads operands that must all have values.
    pub(super) fn read_all(&mut self, frame: &Frame<'_>, operands: &[Operand]) -> Flow<Values> {
        let mut values = Values::new();
        for &operand in operands {
            let value = self.read(frame, operand)?;
            require(value != Value::Undefined, Stop::Unknown)?;
            values.push(value);
        }
        Ok(values)
    }

    fn is_assigned(&mut self, frame: &Frame<'_>, operand: Operand) -> Flow<bool> {
        match self.read(frame, operand) {
            Ok(value) => Ok(value != Value::Undefined),
            Err(Stop::Throw(_)) => Ok(false),
            Err(Stop::Unknown) => Err(Stop::Unknown),
        }
    }

    pub(super) fn global(&mut self, global: Term) -> Flow<Value> {
        match self.host.resolve(global) {
            Meaning::Constant(value) => Ok(self.import(value)),
            Meaning::Variable(_) | Meaning::Unknown => Err(Stop::Unknown),
        }
    }

    /// The exception being handled. A fault becomes a value of its type whose fields cannot be read.
    fn caught(&mut self) -> Flow<Value> {
        match *known(self.exceptions.last())? {
            Exception::Value(value) => Ok(value),
            Exception::Unspecified => Err(Stop::Unknown),
            Exception::Fault(fault) => {
                let name = self.universe.global(Term::CORE, self.universe.symbol(fault.name()));
                let ty = self.global(name)?.as_constant()?;
                require(self.universe.is_concrete(ty), Stop::Unknown)?;
                Ok(self.universe.sole_instance(ty).map_or(Value::any_of(ty), Value::Constant))
            }
        }
    }
}
