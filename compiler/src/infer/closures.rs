//! What the instructions for closures, boxes and reference counts give. Calling a closure is an ordinary call of a
//! method of the prelude, so it needs nothing here.

use inferry_ir::{Flags, Node, Op, Term, TypeName};

use super::{Plan, Run, call::Call, frame::Frame};
use crate::{cache::Outcome, effects::Effects, lattice::Fact};

/// The methods of a referenced function are inferred ahead only if there are at most this many.
const MOST_METHODS: u32 = 8;

/// Counts are visible in what is freed, so none of these instructions may be dropped or folded.
const COUNTS: Effects = Effects::UNKNOWN.union(Effects::NOTHROW).union(Effects::TERMINATES);

impl Frame<'_, '_> {
    /// Infers an instruction for which [`Op::is_ownership`] holds.
    pub fn ownership(&mut self, index: u32, facts: &[Fact]) -> Outcome {
        let (op, lattice) = (self.prepared.body.instruction(index).op, self.run.lattice);
        if matches!(op, Op::FunctionRef | Op::PartialApply | Op::ThinToThick | Op::StoreBox) {
            let plan = self.run.any_call_of(facts[usize::from(op == Op::StoreBox)]);
            self.typed.set_plan(index, plan);
        }
        let (fact, is_safe) = match op {
            Op::FunctionRef => (facts[0].standalone(), true),
            Op::PartialApply | Op::ThinToThick => {
                let [function, captures] = [&facts[..1], &facts[1..]].map(|it| lattice.type_of(lattice.tuple(it)));
                let function = self.run.universe.parameters_of(function, TypeName::TUPLE).map_or(Term::ANY, |it| it[0]);
                let parameters = [function, captures].map(|ty| (ty, self.run.universe.is_concrete(ty)));
                (self.run.counted(Term::CLOSURE_GLOBAL, &parameters), true)
            }
            Op::AllocBox => {
                let (content, is_exact) = lattice.denoted_type(facts[0]);
                let is_type = lattice.is_within(facts[0], Term::TYPE);
                (self.run.counted(Term::BOX_GLOBAL, &[(content, is_exact && content != Term::BOTTOM)]), is_type)
            }
            Op::LoadBox => self.run.content(facts[0]).map_or((Fact::ANY, false), |ty| (lattice.of_type(ty), true)),
            Op::StoreBox => (Fact::ANY, self.run.content(facts[0]).is_some_and(|ty| lattice.is_within(facts[1], ty))),
            _ => (Fact::ANY, true),
        };
        Outcome::new(fact, COUNTS.nothrow_if(is_safe))
    }
}

impl Run<'_> {
    /// One of the prelude's counted types. Each parameter is a type, and whether it is exact or only a bound.
    fn counted(&mut self, name: Term, parameters: &[(Term, bool)]) -> Fact {
        let generic = self.global(name).fact.constant().filter(|&it| matches!(self.universe[it], Node::Where { .. }));
        let parameters = parameters.iter().map(|&(ty, is_exact)| (is_exact.then_some(ty), Some(ty)));
        generic.map_or(Fact::ANY, |it| Fact::Type(self.lattice.apply_partly(it, parameters, |applied| applied)))
    }

    /// The type that a box was made for, if the value is certainly such a box.
    fn content(&self, object: Fact) -> Option<Term> {
        let (universe, ty) = (self.universe, self.lattice.type_of(object));
        let head = universe.head(universe.name_of(ty).filter(|_| universe.is_concrete(ty))?);
        let is_box = (head.namespace, head.name) == (Term::COUNTED, Term::BOX_NAME);
        universe.field_types(ty)?.first().copied().filter(|_| is_box)
    }

    /// A function's methods, each inferred for all that it takes. Mandatory inlining may find a call of the function
    /// that inference could not see, and can then ask for nothing more.
    fn any_call_of(&mut self, function: Fact) -> Plan {
        let lattice = self.lattice;
        if function.constant().is_none() || !lattice.is_within(function, Term::FUNCTION) {
            return Plan::AsWritten(None);
        }
        let found = self.read_methods(lattice.signature(&[function, Fact::Type(Term::ANY_TAIL)]), MOST_METHODS);
        if found.gave_up || found.ambiguous {
            return Plan::AsWritten(None);
        }
        let cases = found.matches.iter().map(|matched| {
            let arguments = lattice.elements(matched.signature).unwrap_or_default();
            self.case(matched, &Call { arguments: &arguments, subjects: &[], flags: Flags::empty(), used: true }, false)
        });
        Plan::Dispatch { cases: cases.collect(), covered: false }
    }
}
