//! The ways in which a compile gives no result.

use inferry_ir::{Digest, Location, Place, Term, Universe};

use crate::World;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Not a failure: the compile succeeds once the client has answered these, and any that then follow.
    #[error("the client must answer {} questions first", .0.len())]
    Needs(Vec<Need>),
    #[error("no method matches the signature")]
    NoMethod { signature: Term },
    #[error("a signature must be a tuple type that starts with the type of a function")]
    BadSignature { signature: Term },
    /// The method has no body for this signature: it is only generated, and the signature is abstract or the
    /// generator threw.
    #[error("the method has no body for this signature")]
    NoBody { signature: Term },
    /// `calls` starts with the call that closes the cycle and continues outwards with those on the way in.
    #[error("transparent calls form a cycle, so they cannot be inlined")]
    TransparentCycle { calls: Vec<Place> },
    /// `calls` is the chain that was being inlined, innermost first.
    #[error("a body has, or would have after inlining, more than {limit} instructions")]
    TooLarge { limit: u32, calls: Vec<Place> },
    #[error("compilation takes more than {limit} steps")]
    TooMuchWork { limit: u64 },
    #[error("compilation takes more than {} MiB of memory", limit >> 20)]
    TooMuchMemory { limit: u64 },
    #[error("these rules rewrite each other's results without end: `{}`", rules.join("`, `"))]
    RulesLoop { rules: Vec<String>, call: Option<Place> },
    #[error(
        "the rule `{rule}` changes a type in inlined code, which relies on the old one; write the rule for the calls \
         as they stand in the source"
    )]
    RuleChangesType { rule: String },
    /// A fault in the compiler, caught by the verifier.
    #[error("the compiler produced invalid code: {0}")]
    InvalidOutput(String),
    #[error("the compile was cancelled")]
    Cancelled,
}

/// A question that only the client can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    /// The key for the answer. It is the same in every process.
    pub id: Digest,
    /// A `Node::Instance` asks for a generated body; a `Node::Syntax` for the result of a foreign call.
    pub question: Term,
}

/// Of a longer chain of calls, this many at each end get a note.
const NOTED_CALLS: usize = 32;

impl Error {
    /// The calls that the error is about, innermost first, each with what to say there.
    pub fn notes(&self) -> Vec<(Place, String)> {
        let (first, calls) = match self {
            Self::TransparentCycle { calls } => ("this call closes the cycle", calls),
            Self::TooLarge { calls, .. } => ("this call passes the limit", calls),
            Self::RulesLoop { call: Some(call), .. } => return vec![(*call, "they start here".to_owned())],
            _ => return Vec::new(),
        };
        let skipped = NOTED_CALLS..calls.len().saturating_sub(NOTED_CALLS);
        let note = |at: usize| match at {
            0 => first.to_owned(),
            _ if at == skipped.end && !skipped.is_empty() => {
                format!("while inlining here, through {} more calls", skipped.len())
            }
            _ => "while inlining here".to_owned(),
        };
        (0..calls.len()).filter(|at| !skipped.contains(at)).map(|at| (calls[at], note(at))).collect()
    }

    /// The same error, met while inlining these calls.
    pub(crate) fn within(mut self, outer: Vec<Place>) -> Self {
        if let Self::TransparentCycle { calls } | Self::TooLarge { calls, .. } = &mut self {
            calls.extend(outer);
        }
        self
    }
}

impl World {
    pub fn locate(&self, universe: &Universe, place: Place) -> Location {
        self.method(place.method).map(|method| method.locate(universe, place.statement)).unwrap_or_default()
    }
}
