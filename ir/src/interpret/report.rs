//! Runs a call for a person: says how it ended and where, and what became of its boxes and closures.

use std::fmt::Write;

use super::{
    Host,
    machine::Machine,
    value::{Exception, Stop, Value, Values},
};
use crate::{Place, Term, TypeName, Universe};

/// A value is shown to this depth, and with this many fields at each level.
const SHOWN: (u32, usize) = (4, 16);

/// What a run may use.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub steps: u32,
    /// How many values the heap may ever hold, and likewise the stack.
    pub values: usize,
    pub calls_deep: u32,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { steps: 1_000_000_000, values: 1 << 24, calls_deep: 200_000 }
    }
}

/// Values are given as text, since a mutable one is no term.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned(String),
    Threw(String),
    Misused(Misuse),
    /// The allowance ran out, or the code did something that the interpreter does not model.
    GaveUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MisuseKind {
    DoubleRelease,
    UseAfterRelease,
    /// A load from a box into which nothing was stored.
    EmptyBox,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misuse {
    pub kind: MisuseKind,
    pub object: Object,
}

/// A box or closure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// With what it held last.
    pub text: String,
    pub made_at: Option<Place>,
    /// Absent if a call consumed it, or it was not freed.
    pub freed_at: Option<Place>,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub ending: Ending,
    /// The instruction that threw, misused an object or could not be run.
    pub place: Option<Place>,
    /// In the order in which they were freed. What the call returned or threw is released at the end.
    pub freed: Vec<Object>,
    /// What was never freed, if the call returned or threw.
    pub leaked: Vec<Object>,
}

/// Runs `call`, which is a function and its arguments.
pub fn interpret_and_report(universe: &Universe, host: &mut dyn Host, call: &[Term], allowance: Allowance) -> Report {
    let mut machine = Machine::new(universe, host, allowance.steps);
    (machine.most_values, machine.deepest_call) = (allowance.values, allowance.calls_deep);
    let call: Values = call.iter().map(|&value| machine.import(value)).collect();
    let (ending, kept) = match machine.call(&call) {
        Ok(value) => (Ending::Returned(machine.show(value, 0)), value),
        Err(Stop::Throw(Exception::Value(value))) => (Ending::Threw(machine.show(value, 0)), value),
        Err(Stop::Throw(Exception::Fault(fault))) => (Ending::Threw(fault.name().to_owned()), Value::NOTHING),
        Err(Stop::Throw(Exception::Unspecified)) => (Ending::Threw("an exception".to_owned()), Value::NOTHING),
        Err(Stop::Unknown) => (Ending::GaveUp, Value::NOTHING),
    };
    let has_ended = machine.release(kept, None).is_ok() && ending != Ending::GaveUp;
    let counts = &machine.counts;
    let object = |at: usize| {
        let counted = &counts.objects[at];
        let text = machine.show(Value::Fresh(counted.span), 0);
        Object { text, made_at: counted.made_at, freed_at: counted.freed_at }
    };
    Report {
        ending: match counts.misuse {
            Some((kind, at)) => Ending::Misused(Misuse { kind, object: object(at) }),
            None if has_ended => ending,
            None => Ending::GaveUp,
        },
        place: machine.stopped_at,
        freed: counts.freed.iter().copied().map(object).collect(),
        leaked: (0..counts.objects.len()).filter(|&at| has_ended && counts.objects[at].count > 0).map(object).collect(),
    }
}

impl Machine<'_> {
    fn show(&self, value: Value, depth: u32) -> String {
        let universe = self.universe;
        let span = match value {
            Value::Undefined => return "#undef".to_owned(),
            Value::Constant(term) => return universe.display(term).to_string(),
            Value::Scalar(ty, bits) => return universe.display(universe.bits(ty, bits)).to_string(),
            Value::Fresh(span) if depth < SHOWN.0 => span,
            _ => return "…".to_owned(),
        };
        let name = universe.name_of(span.ty);
        let mut text = match name.map(|name| (name, universe.head(name))) {
            Some((TypeName::TUPLE, _)) => String::new(),
            Some((_, head)) if head.namespace == Term::COUNTED => universe.as_symbol(head.name).unwrap_or("").into(),
            _ => universe.display(span.ty).to_string(),
        };
        text.push('(');
        for (at, &field) in self.heap[span.range()].iter().take(SHOWN.1).enumerate() {
            _ = write!(text, "{}{}", if at > 0 { ", " } else { "" }, self.show(field, depth + 1));
        }
        let is_single = name == Some(TypeName::TUPLE) && span.length == 1;
        text + if span.length as usize > SHOWN.1 {
            ", …)"
        } else if is_single {
            ",)"
        } else {
            ")"
        }
    }
}
