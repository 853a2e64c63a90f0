//! Running a call on constants, with everything that the interpreter looks up recorded as a read.

use inferry_ir::{Dispatch, Evaluation, Host, Meaning, Node, Term};

use super::{Run, call::ALL_METHODS};
use crate::{
    cache::{Content, Outcome},
    lattice::Fact,
};

impl Run<'_> {
    /// The outcome of the call whose function and arguments are the elements of `call`. It is unknown if the call
    /// cannot be folded.
    pub(super) fn interpret(&mut self, call: Term, steps: u32) -> Outcome {
        let universe = self.universe;
        match inferry_ir::interpret(universe, self, universe.as_fields(call).unwrap_or_default(), steps) {
            Evaluation::Value(value) => Outcome::total(Fact::Constant(value)),
            Evaluation::Throws => Outcome::THROWS,
            Evaluation::Unknown => Outcome::UNKNOWN,
        }
    }
}

impl Host for Run<'_> {
    fn resolve(&mut self, global: Term) -> Meaning {
        self.read_global(global)
    }

    fn dispatch(&mut self, call: Term, as_if: Option<Term>) -> Dispatch {
        let invoked;
        let matched = match as_if {
            Some(target) => {
                invoked = self.invoked_match(target, call);
                invoked.as_ref()
            }
            None => {
                let matches = self.read_methods(call, ALL_METHODS);
                if matches.matches.is_empty() && !matches.gave_up {
                    return Dispatch::NoMethod;
                }
                matches.matches.first().filter(|_| !matches.ambiguous)
            }
        };
        let methods = &self.compiler.methods;
        let Some(matched) = matched.filter(|it| it.covers && self.proceed(1)) else { return Dispatch::Refuse };
        match self.body_owner(matched.method, matched.signature, true) {
            Some(owner) if methods.get(owner).role != crate::prepare::Role::ReturnType => Dispatch::Method {
                method: methods.get(owner).method.clone(),
                static_parameters: matched.static_parameters.clone(),
            },
            _ => Dispatch::Refuse,
        }
    }

    fn foreign(&mut self, name: Term, arguments: &[Term]) -> Evaluation {
        if arguments.iter().any(|&argument| !self.universe.is_closed(argument)) {
            return Evaluation::Unknown;
        }
        match self.ask(self.universe.intern(Node::Syntax { head: name, arguments: arguments.into() })) {
            Some(Content::Value(value)) => Evaluation::Value(value),
            _ => Evaluation::Unknown,
        }
    }
}
