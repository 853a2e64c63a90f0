//! Patterns: IR with holes, matched against the expression trees that def-use chains form. The same thing serves as a
//! template, whose holes are filled. docs/patterns.md describes the text.
//!
//! Nothing here lists the kinds of instruction. Each is an op and its operands, so none can be missed.

mod expression;
mod matching;
mod template;

pub use expression::{Expression, substitute};
pub use matching::{Match, Matcher, Value};
pub use template::{FillError, Filler};

use crate::{Digester, Op, Term, Universe};

/// Its parts are in an order in which each comes after its operands, and the last is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    pub(crate) parts: Vec<Part>,
    pub(crate) holes: Vec<Hole>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// An index into the holes.
    Hole(u32),
    /// Anything, which is not bound.
    Wildcard,
    Constant(Term),
    /// A `Node::Global` that is a variable.
    Global(Term),
    /// `operands` are indices of parts. If `open`, more operands may follow them. The result must be a `ty`.
    Instruction {
        op: Op,
        ty: Term,
        operands: Vec<u32>,
        open: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hole {
    /// Without the `%`.
    pub name: String,
    pub kind: HoleKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoleKind {
    Value,
    /// A value that is known to have this type.
    Typed(Term),
    Callee,
}

/// Replaces what the pattern matches by the template. Each hole of the template is one of the pattern's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// As it was written, for messages.
    pub text: String,
    pub pattern: Pattern,
    /// It is made of calls, constants and holes.
    pub template: Pattern,
}

impl Pattern {
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// In the order in which the text first names them.
    pub fn holes(&self) -> &[Hole] {
        &self.holes
    }

    pub fn hole_named(&self, name: &str) -> Option<usize> {
        self.holes.iter().position(|hole| hole.name == name)
    }

    pub fn root(&self) -> &Part {
        self.parts.last().expect("the parser makes no empty pattern")
    }

    pub fn digest_into(&self, universe: &Universe, digester: &mut Digester) {
        digester.number(self.parts.len() as u64);
        for part in &self.parts {
            match *part {
                Part::Hole(index) => {
                    let Hole { ref name, kind } = self.holes[index as usize];
                    digester.number(0).bytes(name.as_bytes()).digest(universe.digest(kind.bound()))
                }
                Part::Wildcard => digester.number(1),
                Part::Constant(term) => digester.number(2).digest(universe.digest(term)),
                Part::Global(term) => digester.number(3).digest(universe.digest(term)),
                Part::Instruction { op, ty, ref operands, open } => {
                    digester.number(4).number(op as u64).digest(universe.digest(ty)).number(open.into());
                    operands.iter().fold(digester.number(operands.len() as u64), |it, &at| it.number(at.into()))
                }
            };
        }
    }
}

impl HoleKind {
    /// The type that a value in the hole must have.
    pub fn bound(self) -> Term {
        if let Self::Typed(ty) = self { ty } else { Term::ANY }
    }
}
