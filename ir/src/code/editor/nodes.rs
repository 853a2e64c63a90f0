//! What an editor holds, as far as it can be read without changing it. Observers are shown this.

use crate::{Instruction, Op, Operand};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Live,
    Label,
    Erased,
    /// Erased, and its uses mean this operand. They are updated when they are next read.
    Replaced(Operand),
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub instruction: Instruction,
    pub start: u32,
    pub len: u32,
    pub previous: u32,
    pub next: u32,
    pub state: State,
}

/// The instructions and labels of a body, in a ring that starts at the entry block's label.
pub struct Nodes {
    pub(super) entries: Vec<Entry>,
    pub(super) operands: Vec<Operand>,
}

pub(super) const ENTRY: u32 = 0;

impl Nodes {
    /// One more than the highest id so far.
    #[inline]
    pub fn id_count(&self) -> usize {
        self.entries.len()
    }

    /// An erased node still leads on to where it was.
    #[inline]
    pub fn next(&self, id: u32) -> u32 {
        self.entries[id as usize].next
    }

    #[inline]
    pub fn previous(&self, id: u32) -> u32 {
        self.entries[id as usize].previous
    }

    /// Whether `id` is an instruction that is still in the list.
    #[inline]
    pub fn is_live(&self, id: u32) -> bool {
        self.entries[id as usize].state == State::Live
    }

    #[inline]
    pub fn is_label(&self, id: u32) -> bool {
        self.entries[id as usize].state == State::Label
    }

    #[inline]
    pub fn instruction(&self, id: u32) -> &Instruction {
        &self.entries[id as usize].instruction
    }

    /// The live instruction that computes `operand`, with its op.
    #[inline]
    pub fn definition(&self, operand: Operand) -> Option<(u32, Op)> {
        match operand {
            Operand::Result(id) if self.is_live(id) => Some((id, self.instruction(id).op)),
            _ => None,
        }
    }

    /// As [`Editor::operands`](super::Editor::operands), but slower after long chains of replacements.
    pub fn peek_operands(&self, id: u32) -> impl Iterator<Item = Operand> {
        self.raw_operands(id).iter().map(|&operand| self.meaning(operand))
    }

    /// The labels that a terminator names.
    pub fn targets(&self, terminator: u32) -> impl DoubleEndedIterator<Item = u32> {
        self.raw_operands(terminator).iter().filter_map(|operand| match operand {
            Operand::Block(label) => Some(*label),
            _ => None,
        })
    }

    /// The first instruction of a block that is not a phi of either kind.
    pub fn after_phis(&self, label: u32) -> u32 {
        let mut id = self.next(label);
        while matches!(self.instruction(id).op, Op::Phi | Op::PhiC) {
            id = self.next(id);
        }
        id
    }

    /// The instructions that stand for the results of `id`: the `Part`s that follow it, or else itself.
    pub fn results(&self, id: u32) -> impl Iterator<Item = u32> {
        let next_part = |&id: &u32| Some(self.next(id)).filter(|&next| self.instruction(next).op == Op::Part);
        let first = next_part(&id);
        std::iter::successors(first.or(Some(id)), move |id| first.and(next_part(id)))
    }

    /// The ids of all instructions and labels, in order. To edit on the way, use a [`Cursor`].
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(ENTRY), |&id| Some(self.next(id)).filter(|&next| next != ENTRY))
    }

    #[inline]
    pub(super) fn replacement(&self, operand: Operand) -> Option<(u32, Operand)> {
        match operand {
            Operand::Result(id) if let State::Replaced(next) = self.entries[id as usize].state => Some((id, next)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn meaning(&self, mut operand: Operand) -> Operand {
        while let Some((_, next)) = self.replacement(operand) {
            operand = next;
        }
        operand
    }

    #[inline]
    pub(super) fn raw_operands(&self, id: u32) -> &[Operand] {
        let Entry { start, len, .. } = self.entries[id as usize];
        self.operands.get(start as usize..(start + len) as usize).unwrap_or_default()
    }
}

/// A place in a walk over an editor's instructions, which stays valid whatever is inserted or erased.
///
/// The walk meets each instruction that is after the cursor when the walk gets there. If the instruction at the
/// cursor is erased, it also meets those that were put in its place.
#[derive(Clone, Copy, Default)]
pub struct Cursor(u32);

impl Cursor {
    pub fn advance(&mut self, nodes: &Nodes) -> Option<u32> {
        while !nodes.is_live(self.0) && !nodes.is_label(self.0) {
            self.0 = nodes.previous(self.0);
        }
        loop {
            self.0 = Some(nodes.next(self.0)).filter(|&next| next != ENTRY)?;
            if nodes.is_live(self.0) {
                return Some(self.0);
            }
        }
    }
}
