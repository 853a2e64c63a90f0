//! Answers a question about a value from the instructions that made it: a field from the tuple or struct that was
//! built, a type test from the types. Where the value is a phi, the answers become a phi too. That is what frees a
//! loop of the tuples that `iterate` returns.

use inferry_ir::{Builtin, Evaluation, Flags, Instruction, Op, Operand, Term};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::simplify::Simplifier;

/// How many phis one question may look through.
const LARGEST_WEB: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Question {
    /// The field with this name or index of a value that is known to have this type.
    Field {
        name: Term,
        object: Term,
    },
    Isa(Term),
}

/// For a phi and a question, the phi of the answers.
pub(super) type Lifted = FxHashMap<(u32, Question), u32>;

impl Simplifier<'_> {
    pub fn forward_field(&mut self, id: u32, object: Operand, name: Term) {
        match self.captures(object).filter(|_| self.universe.as_int(name) == Some(1)) {
            Some(captures) => {
                self.editor.set_operands(id, [Operand::Constant(Builtin::Tuple.term())].into_iter().chain(captures))
            }
            None => self.forward(id, object, Question::Field { name, object: self.type_of(object) }),
        }
    }

    /// The captures of an opaque closure that was made here. Their tuple is its first field.
    fn captures(&mut self, closure: Operand) -> Option<SmallVec<Operand, 4>> {
        let Operand::Result(id) = self.source(closure) else { return None };
        let is_opaque = self.editor.instruction(id).op == Op::Opaque;
        match *self.editor.operands(id) {
            [Operand::Constant(head), _, _, _, _, _, ref captures @ ..]
                if is_opaque && self.universe.as_symbol(head) == Some("new_opaque_closure") =>
            {
                Some(captures.into())
            }
            _ => None,
        }
    }

    pub fn forward_test(&mut self, id: u32, value: Operand, ty: Term) {
        self.forward(id, value, Question::Isa(ty));
    }

    fn forward(&mut self, id: u32, value: Operand, question: Question) {
        let answer =
            self.answer(value, question).or_else(|| self.lift(value, question, self.editor.instruction(id).ty));
        if let Some(answer) = answer.filter(|&it| it != Operand::UNDEFINED) {
            self.stand_in(id, answer);
        }
    }

    /// The value under any `Pi`s.
    fn source(&mut self, mut value: Operand) -> Operand {
        while let Operand::Result(id) = value
            && self.editor.instruction(id).op == Op::Pi
        {
            value = self.editor.operands(id)[0];
        }
        value
    }

    /// The answer for a value that is no phi. It is undefined if the question is never asked of this value.
    fn answer(&mut self, value: Operand, question: Question) -> Option<Operand> {
        let (universe, ty) = (self.universe, self.type_of(value));
        let (name, object) = match question {
            _ if value == Operand::UNDEFINED => return Some(value),
            Question::Isa(tested) => {
                let holds = universe.is_subtype(ty, tested);
                return (holds || !universe.may_intersect(ty, tested)).then_some(Operand::Constant(Term::bool(holds)));
            }
            Question::Field { name, object } => (name, object),
        };
        if ty != object && !universe.may_intersect(ty, object) {
            return Some(Operand::UNDEFINED);
        }
        match self.source(value) {
            Operand::Constant(object) => match Builtin::GetField.evaluate(universe, &[object, name]) {
                Evaluation::Value(field) if universe.is_closed(field) => Some(Operand::Constant(field)),
                _ => None,
            },
            Operand::Result(id) => {
                let Instruction { op, ty, .. } = *self.editor.instruction(id);
                let is_tuple =
                    op == Op::Call && self.editor.operands(id)[0] == Operand::Constant(Builtin::Tuple.term());
                let is_struct = op == Op::New && universe.name_of(ty).is_some() && !universe.is_mutable(ty);
                if !is_tuple && !is_struct {
                    return None;
                }
                let position = universe.as_int(name).and_then(|it| usize::try_from(it).ok()).filter(|&it| it > 0);
                let position = position.or_else(|| Some(universe.field_index(universe.unwrapped(ty), name)? + 1))?;
                self.editor.operands(id).get(position).copied()
            }
            _ => None,
        }
    }

    fn as_phi(&mut self, value: Operand) -> Option<u32> {
        match self.source(value) {
            Operand::Result(id) if self.editor.instruction(id).op == Op::Phi => Some(id),
            _ => None,
        }
    }

    /// If the question has an answer for every value that reaches a phi, the phi of those answers.
    fn lift(&mut self, value: Operand, question: Question, ty: Term) -> Option<Operand> {
        let root = self.as_phi(value)?;
        if let Some(&lifted) = self.lifted.get(&(root, question)) {
            return Some(self.editor.resolve(Operand::Result(lifted)));
        }
        // Each phi's edges, with the answer or else the further phi in place of each value.
        let (mut phis, mut webs) = (SmallVec::<u32, 4>::from([root]), Vec::new());
        while let Some(&phi) = phis.get(webs.len()) {
            let mut edges = SmallVec::<(Operand, Result<Operand, u32>), 4>::new();
            for pair in SmallVec::<Operand, 8>::from(self.editor.operands(phi)).as_chunks::<2>().0 {
                let answer = match self.answer(pair[1], question) {
                    Some(answer) => Ok(answer),
                    None => Err(self.as_phi(pair[1])?),
                };
                if let Err(next) = answer
                    && !phis.contains(&next)
                    && !self.lifted.contains_key(&(next, question))
                {
                    (phis.len() < LARGEST_WEB).then(|| phis.push(next))?;
                }
                edges.push((pair[0], answer));
            }
            webs.push(edges);
        }
        for &phi in &phis {
            let lifted = Instruction { flags: Flags::TOTAL, ty, ..*self.editor.instruction(phi) };
            let lifted = self.editor.insert(phi, lifted, []);
            self.lifted.insert((phi, question), lifted);
        }
        for (phi, edges) in phis.iter().zip(webs) {
            let value = |answer: Result<Operand, u32>| {
                answer.unwrap_or_else(|phi| Operand::Result(self.lifted[&(phi, question)]))
            };
            let operands: SmallVec<Operand, 8> =
                edges.into_iter().flat_map(|(from, answer)| [from, value(answer)]).collect();
            self.editor.set_operands(self.lifted[&(*phi, question)], operands);
        }
        self.progressed = true;
        Some(Operand::Result(self.lifted[&(root, question)]))
    }
}
