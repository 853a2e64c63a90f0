//! Julia's `===`.

use super::{
    machine::Machine,
    value::{Flow, Stop, Value, known, require},
};
use crate::{Node, Term, TypeName, recurse};

impl Machine<'_> {
    pub(super) fn identical(&mut self, a: Value, b: Value) -> Flow<bool> {
        let ty = match (a, b) {
            (Value::Scalar(..), Value::Scalar(..)) | (Value::Undefined, _) | (_, Value::Undefined) => return Ok(a == b),
            // The garbage in an unassigned union has no one type.
            _ => self.assigned(b).and(self.assigned(a)).and_then(|a| self.type_of(a))?,
        };
        if ty != self.type_of(b)? {
            return Ok(false);
        }
        match (a, b) {
            (Value::Nonzero { .. }, Value::Scalar(_, 0)) | (Value::Scalar(_, 0), Value::Nonzero { .. }) => Ok(false),
            (Value::Partial { .. } | Value::Nonzero { .. }, _) | (_, Value::Partial { .. } | Value::Nonzero { .. }) => {
                Err(Stop::Unknown)
            }
            _ if a == b => Ok(true),
            (Value::Pointer { .. }, _) | (_, Value::Pointer { .. }) => self.same_address(a, b),
            (Value::Reference { memory: first, index: i, .. }, Value::Reference { memory: second, index: j, .. }) => {
                Ok(i == j && self.identical(Value::Fresh(first), Value::Fresh(second))?)
            }
            (Value::Constant(a), Value::Constant(b)) if self.universe.as_fields(a).is_none() => {
                self.same_constant(a, b)
            }
            _ if ty == Term::STRING => Ok(self.text(a)? == self.text(b)?),
            _ if self.has_identity(ty) => {
                // All empty memories of one type are one object.
                let is_memory = self.universe.name_of(ty) == Some(TypeName::MEMORY);
                Ok(is_memory && self.field(a, 0)? == Value::int(0) && self.field(b, 0)? == Value::int(0))
            }
            _ => self.same_contents(a, b),
        }
    }

    /// One pair of fields that differ settles it, whatever is not known about the others.
    fn same_contents(&mut self, a: Value, b: Value) -> Flow<bool> {
        let (a, b) = (self.contents(a)?, self.contents(b)?);
        self.spend(a.len())?;
        let mut answer = Ok(a.len() == b.len());
        for (&a, &b) in a.iter().zip(&b) {
            match recurse(|| self.identical(a, b)) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                unknown => answer = answer.and_then(|same| if same { unknown } else { Ok(false) }),
            }
        }
        answer
    }

    /// Compares constants of one type that have different handles.
    fn same_constant(&mut self, a: Term, b: Term) -> Flow<bool> {
        let universe = self.universe;
        match (&universe[a], &universe[b]) {
            (Node::Object { .. }, _) | (_, Node::Object { .. }) | (Node::Bound(_), _) | (_, Node::Bound(_)) => {
                Err(Stop::Unknown)
            }
            (Node::Free { variable: first, .. }, Node::Free { variable: second, .. }) => {
                // Different `UnionAll`s can share one variable.
                let is_fresh = self.variables.contains(&a) || self.variables.contains(&b);
                require(is_fresh || first.name != second.name, Stop::Unknown).map(|()| false)
            }
            (Node::Data { name: first, .. }, Node::Data { name: second, .. }) if first != second => Ok(false),
            (Node::Data { .. } | Node::Union(_) | Node::Where { .. }, _) => {
                require(universe.is_closed(a) || universe.is_closed(b), Stop::Unknown)?;
                let both = |holds: &dyn Fn(Term) -> bool| holds(a) && holds(b);
                if !both(&|ty| universe.is_closed(ty))
                    || both(&|ty| universe.summary(ty).exact)
                    || !known(universe.decide_equal(a, b))?
                {
                    return Ok(false);
                }
                // Equal concrete types are one object. Other types are compared by spelling.
                require(both(&|ty| universe.is_concrete(ty)), Stop::Unknown).map(|()| true)
            }
            (Node::Vararg { .. }, _) => {
                let is_plain = |term| universe.summary(term).exact && universe.is_closed(term);
                require(is_plain(a) && is_plain(b), Stop::Unknown).map(|()| false)
            }
            _ => Ok(false),
        }
    }
}
