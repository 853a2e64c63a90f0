//! What the parameters of `GenericMemory{kind, T, address_space}` allow. Julia makes such a type from any symbol and any
//! address space, and refuses most of them only when memory is allocated.

use crate::{Term, TypeName, Universe};

impl Universe {
    /// Whether `ty`, under any `Where`s, is a memory or a reference whose elements are certainly not atomic.
    pub fn is_plain_memory(&self, ty: Term) -> bool {
        let parameters = |name| self.parameters_of(self.unwrapped(ty), name);
        let parameters = parameters(TypeName::MEMORY).or_else(|| parameters(TypeName::MEMORY_REF));
        parameters.is_some_and(|parameters| self.as_symbol(parameters[0]) == Some("not_atomic"))
    }

    /// Whether `memorynew` accepts `ty`.
    pub fn can_allocate_memory(&self, ty: Term) -> bool {
        let Some(&[kind, element, space]) = self.parameters_of(ty, TypeName::MEMORY) else { return false };
        let is_cpu = |(ty, bits)| bits == 0 && self.parameters_of(ty, TypeName::ADDR_SPACE) == Some(&[Term::CORE]);
        matches!(self.as_symbol(kind), Some("not_atomic" | "atomic"))
            && self.is_type(element)
            && self.is_closed(element)
            && self.as_bits(space).is_some_and(is_cpu)
    }
}
