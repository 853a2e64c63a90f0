//! Writes a pattern's instructions into an editor, with values in its holes.

use super::{HoleKind, Part, Pattern};
use crate::{Editor, Flags, Instruction, Observer, Op, Operand, Term, Universe};

/// What goes into a hole of the same kind. Results are the editor's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filler {
    Value(Operand),
    /// The code that is written knows it by this type.
    Typed(Operand, Term),
    Callee(Operand),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FillError {
    #[error("the template has {holes} holes, but there are {fillers} fillers")]
    Count { holes: usize, fillers: usize },
    #[error("there is no filler for `%{0}`")]
    Missing(String),
    #[error("`%{0}` is no hole of the template, or has two fillers")]
    Surplus(String),
    #[error("`%{name}` takes {wanted}, not {given}")]
    Kind { name: String, wanted: String, given: String },
    #[error("a template cannot have `%_`, or an instruction that ends a block")]
    Incomplete,
}

impl Pattern {
    /// Inserts the template before an instruction, whose origin it takes, and returns its value. There is one filler
    /// for each hole, in order. After an error the editor is as it was.
    pub fn fill<O: Observer>(
        &self,
        universe: &Universe,
        editor: &mut Editor<O>,
        before: u32,
        fillers: &[Filler],
    ) -> Result<Operand, FillError> {
        self.check(universe, fillers)?;
        let origin = editor.instruction(before).origin;
        let mut values = Vec::<Operand>::with_capacity(self.parts.len());
        for part in &self.parts {
            values.push(match *part {
                Part::Hole(hole) => match fillers[hole as usize] {
                    Filler::Typed(value, ty) if !has_type(universe, editor, value, ty) => {
                        let pi = Instruction { op: Op::Pi, flags: Flags::TOTAL, ty, origin };
                        Operand::Result(editor.insert(before, pi, [value]))
                    }
                    Filler::Value(value) | Filler::Typed(value, _) | Filler::Callee(value) => value,
                },
                Part::Constant(value) => Operand::Constant(value),
                Part::Global(global) => Operand::Global(global),
                Part::Instruction { op, ty, ref operands, .. } => {
                    let instruction = Instruction { ty, ..Instruction::new(op, origin) };
                    Operand::Result(editor.insert(before, instruction, operands.iter().map(|&at| values[at as usize])))
                }
                Part::Wildcard => unreachable!("the template has been checked"),
            });
        }
        Ok(values[values.len() - 1])
    }

    /// Puts fillers that name their holes into the order that [`Pattern::fill`] takes.
    pub fn order(&self, named: &[(&str, Filler)]) -> Result<Vec<Filler>, FillError> {
        let mut fillers = vec![None; self.holes.len()];
        for &(name, filler) in named {
            let free = self.hole_named(name).filter(|&at| fillers[at].is_none());
            fillers[free.ok_or_else(|| FillError::Surplus(name.to_owned()))?] = Some(filler);
        }
        let given = fillers.into_iter().zip(&self.holes);
        given.map(|(filler, hole)| filler.ok_or_else(|| FillError::Missing(hole.name.clone()))).collect()
    }

    fn check(&self, universe: &Universe, fillers: &[Filler]) -> Result<(), FillError> {
        let is_incomplete = |part: &Part| match *part {
            Part::Instruction { op, open, .. } => open || op.is_terminator(),
            _ => *part == Part::Wildcard,
        };
        if self.parts.iter().any(is_incomplete) {
            return Err(FillError::Incomplete);
        } else if fillers.len() != self.holes.len() {
            return Err(FillError::Count { holes: self.holes.len(), fillers: fillers.len() });
        }
        let describe = |kind| match kind {
            HoleKind::Value => "a value".to_owned(),
            HoleKind::Typed(ty) => format!("a value of type `{}`", universe.display(ty)),
            HoleKind::Callee => "a callee".to_owned(),
        };
        for (hole, &filler) in self.holes.iter().zip(fillers) {
            let given = match (filler, hole.kind) {
                (Filler::Typed(_, ty), HoleKind::Typed(bound)) if universe.is_subtype(ty, bound) => continue,
                (Filler::Typed(_, ty), _) => HoleKind::Typed(ty),
                (Filler::Value(_), _) => HoleKind::Value,
                (Filler::Callee(_), _) => HoleKind::Callee,
            };
            if given != hole.kind {
                let (wanted, given) = (describe(hole.kind), describe(given));
                return Err(FillError::Kind { name: hole.name.clone(), wanted, given });
            }
        }
        Ok(())
    }
}

fn has_type<O>(universe: &Universe, editor: &Editor<O>, value: Operand, ty: Term) -> bool {
    match value {
        Operand::Result(id) => universe.is_subtype(editor.instruction(id).ty, ty),
        Operand::Constant(_) => true,
        _ => ty == Term::ANY,
    }
}
