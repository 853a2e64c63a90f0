//! Runs calls on constants: to fold them, and as the oracle for compiled code.
//!
//! The interpreter checks its own purity. It answers only if the call does the same in every process and has no side
//! effect, so a caller need prove nothing first. It may allocate and change its own mutable objects. It gives up on
//! any other mutable state, on addresses and hashes, on undefined behaviour, and when its budget is spent. Budgets
//! count steps and values, never time, so giving up is repeatable.
//!
//! Bodies must have been verified.

mod builtins;
mod call;
mod fields;
mod foreign;
mod frame;
mod identity;
mod machine;
mod memory;
mod ownership;
mod pointer;
mod reflection;
mod report;
mod value;

use std::sync::Arc;

pub use foreign::CLIENT_FOREIGN_CALLS;
pub use report::{Allowance, Ending, Misuse, MisuseKind, Object, Report, interpret_and_report};

use self::{
    machine::Machine,
    value::{Exception, Flow, Stop, Value, Values},
};
use crate::{Body, Builtin, Intrinsic, Meaning, Method, MethodHead, StaticParameter, Term, TypeName, Universe};

/// What a call does in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evaluation {
    /// The value may hold variables taken out of a `UnionAll`, as `Vector.body` does: see [`Universe::is_closed`].
    Value(Term),
    Throws,
    Unknown,
}

/// An [`Evaluation`] that says what was thrown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Returned(Term),
    /// With the name of the exception's type, as a symbol. The errors of builtins need no definition to have one.
    /// It is `Exception` where the type is not known.
    Threw(Term),
    Unknown,
}

impl From<Outcome> for Evaluation {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Returned(value) => Self::Value(value),
            Outcome::Threw(_) => Self::Throws,
            Outcome::Unknown => Self::Unknown,
        }
    }
}

/// The world that calls run in.
pub trait Host {
    /// What a `Node::Global` means.
    fn resolve(&mut self, global: Term) -> Meaning;

    /// The method for `call`, the tuple type of the function and arguments as dispatch sees them. `as_if` is the
    /// signature that `Core.invoke` looks up instead, function included, or the `Node::Method` of an `Op::Invoke`.
    fn dispatch(&mut self, call: Term, as_if: Option<Term>) -> Dispatch;

    /// Calls one of [`CLIENT_FOREIGN_CALLS`], named by a symbol, on closed constants.
    fn foreign(&mut self, name: Term, arguments: &[Term]) -> Evaluation;
}

#[derive(Clone)]
pub enum Dispatch {
    /// For a generated method, `method` has the generated body. In a call of dispatch leaves, a static parameter
    /// that is not `always_defined` is taken to be undefined.
    Method { method: Arc<Method>, static_parameters: Arc<[StaticParameter]> },
    /// No method applies, or several are ambiguous: the call throws `MethodError`.
    NoMethod,
    /// The call is not to be run.
    Refuse,
}

/// A body to run, with what its method says about it.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub head: &'a MethodHead,
    pub body: &'a Body,
    pub static_parameters: &'a [StaticParameter],
}

/// Runs `call`, which is a function and its arguments, for at most `steps` instructions.
pub fn interpret(universe: &Universe, host: &mut dyn Host, call: &[Term], steps: u32) -> Evaluation {
    run(universe, host, steps, call, |machine, call| machine.call(call)).into()
}

/// As [`interpret`], but runs `code` for the call. An instruction whose value is not of its type gives `Unknown`.
pub fn interpret_code(universe: &Universe, host: &mut dyn Host, code: Code<'_>, call: &[Term], steps: u32) -> Outcome {
    run(universe, host, steps, call, |machine, call| machine.execute(code, call))
}

impl Builtin {
    /// What a call does, if that depends on no world and no mutable object.
    pub fn evaluate(self, universe: &Universe, arguments: &[Term]) -> Evaluation {
        run(universe, &mut NoWorld, u32::MAX, arguments, |machine, arguments| machine.builtin(self, arguments)).into()
    }
}

impl Intrinsic {
    /// What a call does, if that is the same on every machine.
    pub fn evaluate(self, universe: &Universe, arguments: &[Term]) -> Evaluation {
        run(universe, &mut NoWorld, u32::MAX, arguments, |machine, arguments| machine.intrinsic(self, arguments)).into()
    }
}

fn run(
    universe: &Universe,
    host: &mut dyn Host,
    steps: u32,
    arguments: &[Term],
    work: impl FnOnce(&mut Machine<'_>, &[Value]) -> Flow<Value>,
) -> Outcome {
    let mut machine = Machine::new(universe, host, steps);
    let arguments: Values = arguments.iter().map(|&argument| machine.import(argument)).collect();
    match work(&mut machine, &arguments).and_then(|value| machine.export(value)) {
        Ok(value) if !machine.has_fresh_variable(value) => Outcome::Returned(value),
        Err(Stop::Throw(Exception::Fault(fault))) => Outcome::Threw(universe.symbol(fault.name())),
        Err(Stop::Throw(Exception::Unspecified)) => Outcome::Threw(universe.head(TypeName::EXCEPTION).name),
        Err(Stop::Throw(Exception::Value(value))) => {
            let name = machine.type_of(value).ok().and_then(|ty| universe.name_of(ty));
            name.map_or(Outcome::Unknown, |name| Outcome::Threw(universe.head(name).name))
        }
        _ => Outcome::Unknown,
    }
}

struct NoWorld;

impl Host for NoWorld {
    fn resolve(&mut self, _: Term) -> Meaning {
        Meaning::Unknown
    }

    fn dispatch(&mut self, _: Term, _: Option<Term>) -> Dispatch {
        Dispatch::Refuse
    }

    fn foreign(&mut self, _: Term, _: &[Term]) -> Evaluation {
        Evaluation::Unknown
    }
}
