//! What the text form and the wire form share on their way to [`Definitions`](crate::Definitions): the checks that
//! keep malformed terms out of a universe, and the linking of types that refer to each other.

mod batch;
mod graph;
mod terms;

pub use batch::{TypeBatch, TypeError};
pub use terms::{MAX_NESTING, MAX_PARAMETERS, MAX_WEIGHT, Stage};

use crate::{MethodHead, Node, Universe};

/// Why a term or definition is refused. The caller knows where it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

/// Returns [`Malformed`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Malformed(format!($($message)+)));
        }
    };
}
use require;

impl MethodHead {
    /// Checks that the parts agree, and returns the number of static parameters.
    pub fn check(&self, universe: &Universe) -> Result<u32, Malformed> {
        let Node::Method { signature, .. } = universe[self.key] else {
            return Err(Malformed("a method's key must be a method term".into()));
        };
        require!(universe.as_symbol(self.name).is_some(), "a method's name must be a symbol");
        require!(universe.is_namespace(self.namespace), "a method's namespace must be a namespace");
        let (variables, tuple) = universe.unwrap(signature);
        let count = self.argument_count as usize;
        let agrees = universe.tuple_shape(tuple).is_some_and(|shape| match self.vararg {
            true => (2..=shape.fixed.len() + 1).contains(&count),
            false => count > 0 && count == shape.fixed.len() && shape.repeated.is_none(),
        });
        let tail = if self.vararg { ", the last a vararg" } else { "" };
        require!(agrees, "the signature does not fit {count} arguments, the first the function{tail}");
        Ok(variables.len() as u32)
    }
}
