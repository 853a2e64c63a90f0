//! Cutting down a signature that recursion makes grow.
//!
//! There are only so many signatures of a given [`Size`] over the types of a program, so a chain of calls that never
//! outgrows some size must repeat itself, and then it is a cycle.

use inferry_ir::{Node, Size, Term, Terms};

use super::Lattice;

/// Signatures up to this size never count as grown. It is about that of `f(::Vector{Pair{Int64, Int64}})`.
const MODEST: Size = Size { depth: 3, width: 6, magnitude: 4 };

/// No allowance is larger. Fitting a widened signature to its method can add to it, and this ends such creeping.
const AMPLE: Size = Size { depth: 128, width: 4096, magnitude: Size::UNORDERED };

impl Lattice {
    /// The size that calls made from a frame with this signature may have without counting as growth.
    pub fn allowance(&self, signature: Term) -> Size {
        self.universe.summary(signature).size.max(MODEST).min(AMPLE)
    }

    /// Whether `signature` is larger than `allowance`, or has a value without order, which no size bounds.
    pub fn outgrows(size: Size, allowance: Size) -> bool {
        size.max(allowance) != allowance || size.magnitude == Size::UNORDERED
    }

    /// Whether a call with the signature `callee` brings in something larger than its caller's signature has.
    #[inline]
    pub fn grows(&self, callee: Term, caller: Term) -> bool {
        let (size, allowance) = (self.universe.summary(callee).size, self.allowance(caller));
        size.max(allowance) != allowance || size.magnitude == Size::UNORDERED && self.has_new_value(callee, caller)
    }

    fn has_new_value(&self, callee: Term, caller: Term) -> bool {
        let unordered_values = |term: Term| {
            let (mut values, mut seen, mut pending) = (Vec::new(), rustc_hash::FxHashSet::default(), vec![term]);
            while let Some(term) = pending.pop() {
                if self.universe.summary(term).size.magnitude == Size::UNORDERED && seen.insert(term) {
                    match &self.universe[term] {
                        Node::Bits { .. } | Node::Symbol(_) => values.push(term),
                        node => node.for_each_child(|child| pending.push(child)),
                    }
                }
            }
            values
        };
        let known = unordered_values(caller);
        unordered_values(callee).iter().any(|value| !known.contains(value))
    }

    /// A supertype of the tuple type `signature` that does not outgrow `allowance`.
    pub fn widen(&self, signature: Term, allowance: Size) -> Term {
        let universe = &*self.universe;
        if !Self::outgrows(universe.summary(signature).size, allowance) {
            return signature;
        }
        let inner = Size { depth: allowance.depth.saturating_sub(1), ..allowance };
        if let Some(elements) = self.elements(signature).filter(|_| allowance.depth > 0) {
            let widened = |&fact| match self.as_repeated(fact) {
                Some(element) => universe.vararg(self.widen(element, inner)),
                None => inferry_ir::recurse(|| self.widen(self.type_of(fact), inner)),
            };
            let mut types: Terms = elements.iter().map(widened).collect();
            if types.len() > usize::from(allowance.width) {
                let tail = types.drain(usize::from(allowance.width) - 1..).fold(Term::BOTTOM, |common, ty| {
                    self.join_types(common, self.as_repeated(super::Fact::Type(ty)).unwrap_or(ty))
                });
                types.push(universe.vararg(self.widen(tail, inner)));
            }
            return universe.tuple_type(&types);
        }
        let candidates = match universe.as_singleton_type(signature) {
            Some(ty) => [self.subtypes_of(self.bare(ty)), Term::TYPE],
            None => [self.bare(signature), Term::ANY],
        };
        candidates.into_iter().find(|&ty| !Self::outgrows(universe.summary(ty).size, allowance)).unwrap_or(Term::ANY)
    }
}
