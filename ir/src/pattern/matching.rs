//! Matches patterns at the instructions of one body. A match takes time in proportion to the pattern.

use smallvec::SmallVec;

use super::{
    Part, Pattern,
    expression::{Numbering, origin},
};
use crate::{Body, Flags, Op, Operand, Term, Universe};

/// An operand, with what is known of it where it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub operand: Operand,
    pub ty: Term,
    pub constant: Option<Term>,
}

#[derive(Clone, Debug, Default)]
pub struct Match {
    /// One for each hole.
    pub bindings: SmallVec<Value, 4>,
    /// Those that the pattern's own instructions matched, each before its operands.
    pub instructions: SmallVec<u32, 4>,
}

pub struct Matcher<'a> {
    universe: &'a Universe,
    body: &'a Body,
    value_at: Box<dyn Fn(usize) -> Value + 'a>,
    findings: Box<dyn Fn(u32) -> (Term, Flags) + 'a>,
    numbering: Numbering,
    /// What each part of the pattern has matched so far.
    bound: Vec<Option<Value>>,
}

impl<'a> Matcher<'a> {
    /// For code that holds its own types and effects.
    pub fn typed(universe: &'a Universe, body: &'a Body, argument_types: &'a [Term]) -> Self {
        let value_at = move |at: usize| {
            let operand = body.all_operands()[at];
            let ty = match operand {
                Operand::Constant(value) => {
                    return Value { operand, ty: universe.dispatch_type_of(value), constant: Some(value) };
                }
                Operand::Result(index) => body.instruction(index).ty,
                Operand::Argument(index) => argument_types[index as usize],
                _ => Term::ANY,
            };
            Value { operand, ty, constant: universe.sole_instance(ty) }
        };
        Self::new(universe, body, value_at, |index| (body.instruction(index).ty, body.instruction(index).flags))
    }

    /// `value_at` describes a position in [`Body::all_operands`]. `findings` gives an instruction's type and effects.
    pub fn new(
        universe: &'a Universe,
        body: &'a Body,
        value_at: impl Fn(usize) -> Value + 'a,
        findings: impl Fn(u32) -> (Term, Flags) + 'a,
    ) -> Self {
        let (numbering, bound) = Default::default();
        Self { universe, body, value_at: Box::new(value_at), findings: Box::new(findings), numbering, bound }
    }

    pub fn operands(&self, index: u32) -> impl Iterator<Item = Value> {
        self.body.operand_range(index).map(&self.value_at)
    }

    /// The match whose root is the instruction at `index`.
    pub fn at(&mut self, pattern: &Pattern, index: u32) -> Option<Match> {
        let &Part::Instruction { op, .. } = pattern.root() else { return None };
        if !fits(op, self.body.instruction(index).op) {
            return None;
        }
        self.bound.clear();
        self.bound.resize(pattern.parts.len(), None);
        let mut found = Match::default();
        self.instruction(pattern, pattern.root(), index, &mut found).then_some(())?;
        let holes = pattern.parts.iter().zip(&self.bound).filter(|(part, _)| matches!(part, Part::Hole(_)));
        found.bindings = holes.filter_map(|(_, value)| *value).collect();
        Some(found)
    }

    fn instruction(&mut self, pattern: &Pattern, part: &Part, index: u32, found: &mut Match) -> bool {
        let &Part::Instruction { op, ty, ref operands, open } = part else { return false };
        let actual = self.body.instruction(index).op;
        let positions = self.body.operand_range(index).skip(usize::from(op != actual));
        let has_room = if open { positions.len() >= operands.len() } else { positions.len() == operands.len() };
        found.instructions.push(index);
        fits(op, actual)
            && has_room
            && self.is_within((self.findings)(index).0, ty)
            && operands.iter().zip(positions).all(|(&part, at)| self.value(pattern, part, (self.value_at)(at), found))
    }

    fn value(&mut self, pattern: &Pattern, at: u32, value: Value, found: &mut Match) -> bool {
        if let Some(earlier) = self.bound[at as usize] {
            return self.is_same(earlier, value);
        }
        self.bound[at as usize] = Some(value);
        match (&pattern.parts[at as usize], origin(self.body, value.operand)) {
            (Part::Wildcard, _) => true,
            (&Part::Hole(hole), operand) => {
                !matches!(operand, Operand::Block(_))
                    && self.is_within(value.ty, pattern.holes[hole as usize].kind.bound())
            }
            (&Part::Constant(constant), _) => value.constant == Some(constant),
            (&Part::Global(global), Operand::Result(index)) => self.body.operands(index) == [Operand::Global(global)],
            (&Part::Global(global), operand) => operand == Operand::Global(global),
            (part @ &Part::Instruction { op, .. }, unnamed) => {
                let operand = if matches!(op, Op::Pi | Op::Copy) { value.operand } else { unnamed };
                let Operand::Result(index) = operand else { return false };
                crate::recurse(|| self.instruction(pattern, part, index, found))
            }
        }
    }

    fn is_within(&self, ty: Term, bound: Term) -> bool {
        bound == Term::ANY || ty != Term::BOTTOM && self.universe.is_subtype(ty, bound)
    }

    /// Code that looks alike is not enough: two reads of a variable, or two calls of `rand`, may differ.
    fn is_same(&mut self, a: Value, b: Value) -> bool {
        if a.constant.is_some() || matches!(a.operand, Operand::Global(_) | Operand::Slot(_)) {
            return a.constant.is_some() && a.constant == b.constant;
        }
        let is_pure = |index| (self.findings)(index).1.contains(Flags::CONSISTENT | Flags::EFFECT_FREE);
        self.numbering.of(self.body, &is_pure, a.operand) == self.numbering.of(self.body, &is_pure, b.operand)
    }
}

/// A call in a pattern also stands for one whose method is settled.
#[inline]
fn fits(wanted: Op, actual: Op) -> bool {
    wanted == actual || (wanted, actual) == (Op::Call, Op::Invoke)
}
