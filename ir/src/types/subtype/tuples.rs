//! Subtyping between tuple types: first their lengths, then their elements.

use super::{
    place::{Place, Reach},
    search::Next,
    variables::{Scoped, Solver},
};
use crate::{Term, TupleShape};

const ZERO: Scoped = Scoped::closed(Term::UNDEFINED);

impl<'u> Solver<'u> {
    /// `ty` with an `Int64` spelt as an offset from zero.
    pub fn as_length(&self, ty: Scoped) -> Scoped {
        let number = self.universe.as_int(ty.term).and_then(|number| i32::try_from(number).ok());
        number.map_or(ty, |number| ZERO.plus(number).plus(ty.offset))
    }

    pub fn tuples(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        let (Some(left), Some(right)) = (self.universe.tuple_shape(x.term), self.universe.tuple_shape(y.term)) else {
            return false;
        };
        let length = self.length(x, left).unwrap_or_else(|| self.any_length(place.depth).plus(left.fixed.len() as i32));
        let elements = &mut |solver: &mut Self| solver.elements((x, left), (y, right), length, place, next);
        match self.length(y, right) {
            Some(wanted) if wanted != length => self.equal(length, wanted, place.deeper(), elements),
            _ => elements(self),
        }
    }

    /// The length of a tuple type, unless it ends in a `Vararg` with no count.
    fn length(&self, tuple: Scoped, shape: TupleShape<'_>) -> Option<Scoped> {
        let count = match shape.repeated {
            Some(_) => self.as_length(self.part(tuple, shape.count?)),
            None => ZERO,
        };
        Some(count.plus(shape.fixed.len() as i32))
    }

    fn elements(
        &mut self,
        (x, left): (Scoped, TupleShape<'_>),
        (y, right): (Scoped, TupleShape<'_>),
        length: Scoped,
        place: Place<'_>,
        next: Next<'_, 'u>,
    ) -> bool {
        let length = self.as_length(self.resolve(length));
        let Some(shortest) = usize::try_from(length.offset).ok().filter(|&shortest| shortest >= right.fixed.len())
        else {
            return false;
        };
        // Where both sides repeat, two elements stand for all: they meet each variable twice, and can differ.
        let independent = |element: Term| !place.chosen && self.part(y, element).is_closed();
        let enough =
            left.fixed.len().max(right.fixed.len()) + if right.repeated.is_some_and(independent) { 1 } else { 2 };
        let count = if length.term == ZERO.term { shortest.min(enough) } else { enough };
        self.each(0..count, next, &|solver, at, next| {
            let reach = if at < shortest { Reach::EveryCall } else { Reach::SomeCalls };
            let mut place = place.child(at).reaching(reach);
            place.in_tuple = true;
            left.element(at).zip(right.element(at)).is_some_and(|(element, wanted)| {
                solver.subtype(solver.part(x, element), solver.part(y, wanted), place, next)
            })
        })
    }
}
