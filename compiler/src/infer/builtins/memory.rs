//! The builtins on `GenericMemory` and references into it, which arrays are made of.

use inferry_ir::{Term, Terms, TypeName};

use crate::{cache::Outcome, effects::Effects, infer::Run, lattice::Fact};

impl Run<'_> {
    pub(super) fn memory_new(&self, ty: Fact, length: Fact) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let ty = universe.intersect(lattice.denoted_type(ty).0, universe.wrapper(TypeName::MEMORY));
        let is_small =
            length.constant().and_then(|it| universe.as_int(it)).is_some_and(|it| (0..1 << 20).contains(&it));
        Outcome::new(lattice.of_type(ty), Effects::READS.nothrow_if(is_small && universe.is_concrete(ty)))
    }

    /// `memoryrefnew(memory)`, or `memoryrefnew(reference, index, checked)`.
    pub(super) fn memory_reference(&self, memory: Fact, rest: &[Fact]) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let mut is_memory = true;
        let mut reference_to = |&ty: &Term| {
            let (variables, body) = universe.unwrap(ty);
            match [TypeName::MEMORY, TypeName::MEMORY_REF]
                .into_iter()
                .find_map(|name| universe.parameters_of(body, name))
            {
                Some(parameters) => universe.rewrap(&variables, universe.data(TypeName::MEMORY_REF, parameters)),
                None => {
                    is_memory = false;
                    universe.wrapper(TypeName::MEMORY_REF)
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
        Outcome::new(lattice.of_type(ty), effects.nothrow_if(is_memory))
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

    pub(super) fn memory_get(&self, reference: Fact, checked: Fact) -> Outcome {
        let universe = self.universe;
        let element = self.element_type(reference);
        let is_always_assigned = element.is_some_and(|ty| universe.members(&ty).iter().all(|&it| universe.is_bits(it)));
        let effects = (Effects::READS - Effects::NO_UB).nothrow_if(is_always_assigned && checked == Fact::bool(false));
        Outcome::new(self.lattice.of_type(element.unwrap_or(Term::ANY)), effects)
    }

    pub(super) fn memory_set(&self, reference: Fact, value: Fact, checked: Fact) -> Outcome {
        let lattice = self.lattice;
        if self.element_type(reference).is_some_and(|element| !lattice.may_be(value, element)) {
            return Outcome::THROWS;
        }
        let fits = self.exact_element_type(reference).is_some_and(|element| lattice.is_within(value, element));
        Outcome::new(
            value.standalone(),
            (Effects::WRITES - Effects::NO_UB).nothrow_if(fits && checked == Fact::bool(false)),
        )
    }
}
