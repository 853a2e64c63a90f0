//! The one way to change a body. A pass loads or builds a body in an [`Editor`], edits it and calls `finish`.
//!
//! Instructions and block labels are nodes of one linked list, and keep their ids while others come and go. In an
//! editor `Operand::Result` holds a node's id. `Operand::Block` holds the id of a label in a terminator, and the id of
//! the predecessor's terminator in a phi, so splitting a block disturbs no phi.

mod blocks;
mod finish;
mod splice;

pub use blocks::BlockSpan;
pub use splice::Splice;

use super::{Body, Flags, Instruction, Op, Operand, Origin, Site};
use crate::Term;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Live,
    Label,
    Erased,
    /// Erased, and its uses mean this operand. They are updated when they are next read.
    Replaced(Operand),
}

#[derive(Clone, Copy)]
struct Entry {
    instruction: Instruction,
    start: u32,
    len: u32,
    previous: u32,
    next: u32,
    state: State,
}

pub struct Editor {
    entries: Vec<Entry>,
    operands: Vec<Operand>,
    pub slots: Vec<Term>,
    pub sites: Vec<Site>,
}

impl Editor {
    /// The entry block's label. The list is a ring, so inserting before this node appends.
    pub const ENTRY: u32 = 0;

    pub fn with_capacity(instructions: usize) -> Self {
        let mut editor = Self {
            entries: Vec::with_capacity(instructions + 1),
            operands: Vec::with_capacity(instructions * 3),
            slots: Vec::new(),
            sites: Vec::new(),
        };
        editor.new_label();
        editor
    }

    pub fn load(body: &Body) -> Self {
        let mut editor = Self::with_capacity(body.instructions().len() * 2);
        editor.copy_in(body, Self::ENTRY, |operand| operand, |instruction| instruction);
        editor.slots.clone_from(&body.slots);
        editor.sites.clone_from(&body.sites);
        editor
    }

    /// One more than the highest id so far.
    pub fn id_count(&self) -> usize {
        self.entries.len()
    }

    /// A label that is not yet in the list, so that jumps can name it before it is [placed](Editor::place).
    pub fn new_label(&mut self) -> u32 {
        self.allocate(Instruction::new(Op::Unreachable, Origin::default()), [], State::Label)
    }

    /// Links a new label or a detached instruction into the list.
    #[inline]
    pub fn place(&mut self, id: u32, before: u32) {
        let previous = std::mem::replace(&mut self.entries[before as usize].previous, id);
        self.entries[previous as usize].next = id;
        let entry = &mut self.entries[id as usize];
        (entry.previous, entry.next) = (previous, before);
    }

    #[inline]
    pub fn insert(
        &mut self,
        before: u32,
        instruction: Instruction,
        operands: impl IntoIterator<Item = Operand>,
    ) -> u32 {
        let id = self.allocate(instruction, operands, State::Live);
        self.place(id, before);
        id
    }

    #[inline]
    pub fn append(&mut self, instruction: Instruction, operands: impl IntoIterator<Item = Operand>) -> u32 {
        self.insert(Self::ENTRY, instruction, operands)
    }

    /// Changes an instruction in place, so that its uses stay.
    pub fn rewrite(&mut self, id: u32, instruction: Instruction, operands: impl IntoIterator<Item = Operand>) {
        let start = self.operands.len() as u32;
        self.operands.extend(operands);
        let entry = &mut self.entries[id as usize];
        (entry.instruction, entry.start, entry.len) = (instruction, start, self.operands.len() as u32 - start);
    }

    pub fn add_flags(&mut self, id: u32, flags: Flags) {
        self.entries[id as usize].instruction.flags |= flags;
    }

    pub fn set_operands(&mut self, id: u32, operands: impl IntoIterator<Item = Operand>) {
        self.rewrite(id, *self.instruction(id), operands);
    }

    pub fn set_operand(&mut self, id: u32, position: usize, operand: Operand) {
        self.operands[self.entries[id as usize].start as usize + position] = operand;
    }

    /// Removes a node that nothing which stays refers to. [`Editor::next`] of it still leads on.
    pub fn erase(&mut self, id: u32) {
        self.unlink(id);
        self.entries[id as usize].state = State::Erased;
    }

    /// Erases an instruction and makes all its uses mean `operand`.
    pub fn replace(&mut self, id: u32, operand: Operand) {
        let operand = self.resolve(operand);
        self.unlink(id);
        // Only code that cannot run defines a value as itself.
        let is_itself = operand == Operand::Result(id);
        self.entries[id as usize].state = State::Replaced(if is_itself { Operand::UNDEFINED } else { operand });
    }

    #[inline]
    pub fn next(&self, id: u32) -> u32 {
        self.entries[id as usize].next
    }

    /// Whether `id` is an instruction that is still in the list.
    #[inline]
    pub fn is_live(&self, id: u32) -> bool {
        self.entries[id as usize].state == State::Live
    }

    #[inline]
    pub fn instruction(&self, id: u32) -> &Instruction {
        &self.entries[id as usize].instruction
    }

    /// An instruction's operands, after all replacements so far.
    #[inline]
    pub fn operands(&mut self, id: u32) -> &[Operand] {
        let Entry { start, len, .. } = self.entries[id as usize];
        let range = start as usize..(start + len) as usize;
        for at in range.clone() {
            self.operands[at] = self.resolve(self.operands[at]);
        }
        &self.operands[range]
    }

    /// What `operand` means after all replacements so far.
    #[inline]
    pub fn resolve(&mut self, operand: Operand) -> Operand {
        let replacement = |entries: &[Entry], operand| match operand {
            Operand::Result(id) => match entries[id as usize].state {
                State::Replaced(next) => Some((id, next)),
                _ => None,
            },
            _ => None,
        };
        let mut last = operand;
        while let Some((_, next)) = replacement(&self.entries, last) {
            last = next;
        }
        let mut step = operand;
        while let Some((id, next)) = replacement(&self.entries, step) {
            self.entries[id as usize].state = State::Replaced(last);
            step = next;
        }
        last
    }

    /// Erases the removable instructions whose results nothing else needs, dead cycles included.
    pub fn remove_unused(&mut self, removable: impl Fn(&Instruction) -> bool) {
        let mut needed = vec![false; self.entries.len()];
        let mut pending = Vec::new();
        let mut id = self.entries[Self::ENTRY as usize].previous;
        while id != Self::ENTRY {
            let entry = &self.entries[id as usize];
            let previous = entry.previous;
            if !needed[id as usize] && (entry.instruction.op.is_terminator() || !removable(&entry.instruction)) {
                needed[id as usize] = true;
                pending.push(id);
                while let Some(user) = pending.pop() {
                    for operand in self.operands(user) {
                        if let &Operand::Result(used) = operand
                            && !std::mem::replace(&mut needed[used as usize], true)
                        {
                            pending.push(used);
                        }
                    }
                }
            }
            id = previous;
        }
        let mut id = self.next(Self::ENTRY);
        while id != Self::ENTRY {
            if !needed[id as usize] {
                self.erase(id);
            }
            id = self.next(id);
        }
    }

    #[inline]
    fn allocate(&mut self, instruction: Instruction, operands: impl IntoIterator<Item = Operand>, state: State) -> u32 {
        let (id, start) = (self.entries.len() as u32, self.operands.len() as u32);
        self.operands.extend(operands);
        let len = self.operands.len() as u32 - start;
        self.entries.push(Entry { instruction, start, len, previous: id, next: id, state });
        id
    }

    fn unlink(&mut self, id: u32) {
        let Entry { previous, next, .. } = self.entries[id as usize];
        self.entries[previous as usize].next = next;
        self.entries[next as usize].previous = previous;
    }

    fn raw_operands(&self, id: u32) -> &[Operand] {
        let Entry { start, len, .. } = self.entries[id as usize];
        &self.operands[start as usize..(start + len) as usize]
    }
}
