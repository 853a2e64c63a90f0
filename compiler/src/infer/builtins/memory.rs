//! The builtins on `GenericMemory` and references into it, which arrays are made of.

use inferry_ir::{Term, Terms, TypeName};

use super::Ordering;
use crate::{cache::Outcome, effects::Effects, infer::Run, lattice::Fact};

impl Run<'_> {
    pub(super) fn memory_new(&self, ty: Fact, length: Fact) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let (denoted, is_exact) = lattice.denoted_type(ty);
        let ty = universe.intersect(denoted, universe.wrapper(TypeName::MEMORY));
        let is_small =
            length.constant().and_then(|it| universe.as_int(it)).is_some_and(|it| (0..1 << 20).contains(&it));
        let nothrow = is_small && is_exact && universe.can_allocate_memory(denoted);
        Outcome::new(lattice.of_type(ty), Effects::READS.nothrow_if(nothrow))
    }

    /// `memoryrefnew(memory)`, or `memoryrefnew(reference, index, checked)`.
    pub(super) fn memory_reference(&self, memory: Fact, rest: &[Fact]) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let wanted = if rest.is_empty() { TypeName::MEMORY } else { TypeName::MEMORY_REF };
        let mut is_wanted = true;
        let mut reference_to = |&ty: &Term| {
            let (variables, body) = universe.unwrap(ty);
            match universe.parameters_of(body, wanted) {
                Some(parameters) => universe.rewrap(&variables, universe.data(TypeName::MEMORY_REF, parameters)),
                None => {
                    is_wanted = false;
                    let may_be_wanted = universe.may_intersect(ty, universe.wrapper(wanted));
                    if may_be_wanted { universe.wrapper(TypeName::MEMORY_REF) } else { Term::BOTTOM }
                }
            }
        };
        let ty = universe
            .union(&universe.members(&lattice.type_of(memory)).iter().map(&mut reference_to).collect::<Terms>());
        let effects = match *rest {
            [] => Effects::TOTAL,
            [index, checked] if checked == Fact::bool(false) && lattice.is_within(index, Term::INT64) => {
                Effects::TOTAL - Effects::NO_UB
            }
            _ => Effects::THROWS - Effects::NO_UB,
        };
        Outcome::new(lattice.of_type(ty), effects.nothrow_if(is_wanted))
    }

    /// A type that contains every element that the reference can point at, if it certainly is a reference.
    pub(super) fn element_type(&self, reference: Fact) -> Option<Term> {
        let universe = self.universe;
        let element = |&ty: &Term| {
            let (variables, body) = universe.unwrap(ty);
            let element = universe.project(&variables, universe.parameters_of(body, TypeName::MEMORY_REF)?[1]);
            Some(if universe.is_type(element) { element } else { Term::BOTTOM })
        };
        let elements =
            universe.members(&self.lattice.type_of(reference)).iter().map(element).collect::<Option<Terms>>()?;
        Some(if let [only] = elements[..] { only } else { universe.union(&elements) })
    }

    pub(super) fn exact_element_type(&self, reference: Fact) -> Option<Term> {
        self.element_type(reference).filter(|_| self.universe.is_concrete(self.lattice.type_of(reference)))
    }

    /// Whether an access is certainly a plain one, to memory that allows that, with no bounds check.
    pub(super) fn is_unchecked_access(&self, reference: Fact, order: Fact, checked: Fact) -> bool {
        let universe = self.universe;
        let is_plain = |&ty: &Term| universe.name_of(ty) == Some(TypeName::MEMORY_REF) && universe.is_plain_memory(ty);
        checked == Fact::bool(false)
            && self.ordering(&[order]) == Ordering::NotAtomic
            && universe.members(&self.lattice.type_of(reference)).iter().all(is_plain)
    }

    pub(super) fn memory_get(&self, reference: Fact, order: Fact, checked: Fact) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        // A variable may stand for `Union{}`, and no element of that type is ever assigned.
        let is_always_assigned = |&ty: &Term| match universe.parameters_of(universe.unwrapped(ty), TypeName::MEMORY_REF)
        {
            Some(&[_, element, _]) if element != Term::BOTTOM && universe.is_closed(element) => {
                universe.members(&element).iter().all(|&it| universe.is_bits(it))
            }
            _ => false,
        };
        let nothrow = self.is_unchecked_access(reference, order, checked)
            && universe.members(&lattice.type_of(reference)).iter().all(is_always_assigned);
        let element = lattice.of_type(self.element_type(reference).unwrap_or(Term::ANY));
        Outcome::new(element, (Effects::READS - Effects::NO_UB).nothrow_if(nothrow))
    }

    pub(super) fn memory_set(&self, reference: Fact, value: Fact, order: Fact, checked: Fact) -> Outcome {
        let lattice = self.lattice;
        if self.element_type(reference).is_some_and(|element| !lattice.may_be(value, element)) {
            return Outcome::THROWS;
        }
        let fits = self.exact_element_type(reference).is_some_and(|element| lattice.is_within(value, element));
        Outcome::new(
            value.standalone(),
            (Effects::WRITES - Effects::NO_UB).nothrow_if(fits && self.is_unchecked_access(reference, order, checked)),
        )
    }
}
