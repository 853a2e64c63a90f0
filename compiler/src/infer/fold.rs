//! Running a call on constants, with everything that the interpreter looks up recorded as a read.

use inferry_ir::{Body, Builtin, Dispatch, Evaluation, Host, Meaning, Node, Op, Operand, Term};

use super::{Run, call::ALL_METHODS};
use crate::{
    cache::{Content, Outcome},
    effects::Effects,
    lattice::Fact,
    prepare::Role,
};

/// How many instructions a fold may run before and after inference has shown that the callee is pure. Neither count
/// includes anything that a cache could save.
const BRIEF_STEPS: u32 = 1_000;
const STEPS: u32 = 200_000;

impl Run<'_> {
    /// The outcome of the call whose function and arguments are the elements of `call`. It is unknown if the call
    /// cannot be folded.
    pub(super) fn interpret(&mut self, call: Term, brief: bool) -> Outcome {
        let (universe, call) = (self.universe, self.universe.as_fields(call).unwrap_or_default());
        let (evaluation, met_overlay) = self.watch_overlays(|run| match brief {
            true => inferry_ir::interpret(universe, &mut Brief(run), call, BRIEF_STEPS),
            false => inferry_ir::interpret(universe, run, call, STEPS),
        });
        let mut outcome = match evaluation {
            Evaluation::Value(value) => Outcome::total(Fact::Constant(value)),
            Evaluation::Throws => Outcome::THROWS,
            Evaluation::Unknown => return Outcome::UNKNOWN,
        };
        outcome.effects.set(Effects::NO_SHARED_OBJECT, self.is_immutable(outcome.fact));
        outcome.effects.set(Effects::HOLDS_NATIVELY, !met_overlay);
        outcome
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
            Some(owner) if methods.get(owner).role != Role::ReturnType && !self.rules_may_touch(call, owner) => {
                Dispatch::Method {
                    method: methods.get(owner).method.clone(),
                    static_parameters: matched.static_parameters.clone(),
                }
            }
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

/// Runs no `@boundscheck` block, which is up to the caller, frees no object, and passes no barrier to inference. Only a callee's
/// promised effects can say that these make no difference.
struct Brief<'r, 'a>(&'r mut Run<'a>);

impl Host for Brief<'_, '_> {
    fn resolve(&mut self, global: Term) -> Meaning {
        match self.0.resolve(global) {
            Meaning::Constant(value) if value == Builtin::CompilerBarrier.term() => Meaning::Unknown,
            meaning => meaning,
        }
    }

    fn dispatch(&mut self, call: Term, as_if: Option<Term>) -> Dispatch {
        match Host::dispatch(self.0, call, as_if) {
            Dispatch::Method { method, .. }
                if method.source(self.0.universe).is_some_and(|source| is_observable(&source.body)) =>
            {
                Dispatch::Refuse
            }
            found => found,
        }
    }

    fn foreign(&mut self, name: Term, arguments: &[Term]) -> Evaluation {
        self.0.foreign(name, arguments)
    }
}

/// Whether the body counts references, or does more with a `BoundsCheck` than pass it to a call, as indexing a tuple does.
fn is_observable(body: &Body) -> bool {
    let is_check = |it: &Operand| matches!(*it, Operand::Result(at) if body.instruction(at).op == Op::BoundsCheck);
    (0..)
        .zip(body.instructions())
        .any(|(at, it)| it.op.is_ownership() || it.op != Op::Call && body.operands(at).iter().any(is_check))
}
