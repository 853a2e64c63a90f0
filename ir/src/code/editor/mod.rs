//! The one way to change a body. A pass loads or builds a body in an [`Editor`], edits it and calls `finish`.
//!
//! Instructions and block labels are nodes of one linked list, and keep their ids while others come and go. In an
//! editor `Operand::Result` holds a node's id. `Operand::Block` holds the id of a label in a terminator, and the id of
//! the predecessor's terminator in a phi, so splitting a block disturbs no phi.

mod blocks;
mod finish;
mod nodes;
mod observer;
mod splice;
mod uses;

pub use blocks::BlockSpan;
pub use nodes::{Cursor, Nodes};
use nodes::{Entry, State};
pub use observer::Observer;
pub use splice::Splice;
use uses::Uses;

use super::{Body, Flags, Instruction, Op, Operand, Origin, Site};
use crate::Term;

pub struct Editor<O = ()> {
    nodes: Nodes,
    pub slots: Vec<Term>,
    pub sites: Vec<Site>,
    pub observer: O,
    uses: Option<Box<Uses>>,
    /// See [`Editor::erase_later`].
    doomed: Vec<u32>,
    changed: bool,
}

impl<O> std::ops::Deref for Editor<O> {
    type Target = Nodes;

    #[inline]
    fn deref(&self) -> &Nodes {
        &self.nodes
    }
}

impl Editor {
    /// The entry block's label. The list is a ring, so inserting before this node appends.
    pub const ENTRY: u32 = nodes::ENTRY;

    pub fn with_capacity(instructions: usize) -> Self {
        let nodes =
            Nodes { entries: Vec::with_capacity(instructions + 1), operands: Vec::with_capacity(instructions * 3) };
        let (slots, sites, doomed) = Default::default();
        let mut editor = Self { nodes, slots, sites, observer: (), uses: None, doomed, changed: false };
        editor.new_label();
        editor
    }

    /// The instructions get ids from 1, in order, and then the labels of the blocks after the first.
    pub fn load(body: &Body) -> Self {
        let mut editor = Self::with_capacity(body.instructions().len() * 2);
        editor.copy_in(body, Self::ENTRY, |operand| operand, |instruction| instruction);
        editor.slots.clone_from(&body.slots);
        editor.sites.clone_from(&body.sites);
        editor.changed = false;
        editor
    }

    /// What a body's value is called in the editor that loaded the body.
    pub fn loaded(value: Operand) -> Operand {
        if let Operand::Result(index) = value { Operand::Result(index + 1) } else { value }
    }
}

impl<O: Observer> Editor<O> {
    /// The same editor with another observer, which is made from the present one.
    pub fn observed<P: Observer>(self, observer: impl FnOnce(O) -> P) -> Editor<P> {
        let Self { nodes, slots, sites, observer: before, uses, doomed, changed } = self;
        Editor {
            nodes,
            slots,
            sites,
            observer: observer(before),
            uses: uses.filter(|_| P::IS_PRESENT),
            doomed,
            changed,
        }
    }

    /// Whether anything was edited since the body was loaded or this was last asked.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// A label that is not yet in the list, so that jumps can name it before it is [placed](Editor::place).
    pub fn new_label(&mut self) -> u32 {
        self.allocate(Instruction::new(Op::Unreachable, Origin::default()), [], State::Label)
    }

    /// Links a new label into the list.
    #[inline]
    pub fn place(&mut self, id: u32, before: u32) {
        let entries = &mut self.nodes.entries;
        let previous = std::mem::replace(&mut entries[before as usize].previous, id);
        entries[previous as usize].next = id;
        let entry = &mut entries[id as usize];
        (entry.previous, entry.next) = (previous, before);
        self.changed = true;
    }

    /// Moves an instruction. Its uses stay.
    pub fn relocate(&mut self, id: u32, before: u32) {
        if id != before {
            self.unlink(id);
            self.place(id, before);
        }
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
        self.announce(id);
        id
    }

    #[inline]
    pub fn append(&mut self, instruction: Instruction, operands: impl IntoIterator<Item = Operand>) -> u32 {
        self.insert(Editor::ENTRY, instruction, operands)
    }

    /// Changes an instruction in place, so that its uses stay.
    pub fn rewrite(&mut self, id: u32, instruction: Instruction, operands: impl IntoIterator<Item = Operand>) {
        let Nodes { entries, operands: all } = &mut self.nodes;
        let start = all.len() as u32;
        all.extend(operands);
        let entry = &mut entries[id as usize];
        (entry.start, entry.len) = (start, all.len() as u32 - start);
        if let Some((uses, nodes)) = self.tracked() {
            uses.add_all(nodes, id);
        }
        self.set_instruction(id, instruction);
    }

    /// As [`Editor::rewrite`], with the operands that it has.
    #[inline]
    pub fn set_instruction(&mut self, id: u32, instruction: Instruction) {
        self.nodes.entries[id as usize].instruction = instruction;
        self.changed = true;
        self.observer.rewritten(&self.nodes, id);
    }

    pub fn add_flags(&mut self, id: u32, flags: Flags) {
        let instruction = *self.instruction(id);
        self.set_instruction(id, Instruction { flags: instruction.flags | flags, ..instruction });
    }

    pub fn set_operands(&mut self, id: u32, operands: impl IntoIterator<Item = Operand>) {
        self.rewrite(id, *self.instruction(id), operands);
    }

    pub fn set_operand(&mut self, id: u32, position: usize, operand: Operand) {
        let at = self.entries[id as usize].start as usize + position;
        self.changed |= self.nodes.operands[at] != operand;
        self.update_use(id, at, operand);
    }

    /// Removes a node that nothing which stays refers to.
    pub fn erase(&mut self, id: u32) {
        self.remove(id, State::Erased);
    }

    /// Erases an instruction and makes all its uses mean `operand`. This takes constant time unless uses are tracked.
    pub fn replace(&mut self, id: u32, operand: Operand) {
        let operand = self.resolve(operand);
        // Only code that cannot run defines a value as itself.
        let is_itself = operand == Operand::Result(id);
        self.remove(id, State::Replaced(if is_itself { Operand::UNDEFINED } else { operand }));
    }

    /// Erases an instruction and replaces its [results](Nodes::results) by `values`, pairwise. Results past the last
    /// value become undefined.
    pub fn replace_results(&mut self, id: u32, values: &[Operand]) {
        let results: smallvec::SmallVec<u32, 4> = self.results(id).collect();
        for (at, result) in results.into_iter().enumerate() {
            self.replace(result, values.get(at).copied().unwrap_or(Operand::UNDEFINED));
        }
        if self.is_live(id) {
            self.erase(id);
        }
    }

    /// An instruction's operands, after all replacements so far.
    #[inline]
    pub fn operands(&mut self, id: u32) -> &[Operand] {
        let Entry { start, len, .. } = self.entries[id as usize];
        let range = start as usize..(start + len) as usize;
        for at in range.clone() {
            let operand = self.nodes.operands[at];
            if self.replacement(operand).is_some() {
                let operand = self.resolve(operand);
                self.update_use(id, at, operand);
            }
        }
        self.nodes.operands.get(range).unwrap_or_default()
    }

    /// What `operand` means after all replacements so far.
    #[inline]
    pub fn resolve(&mut self, mut operand: Operand) -> Operand {
        let last = self.meaning(operand);
        while let Some((id, next)) = self.replacement(operand) {
            self.nodes.entries[id as usize].state = State::Replaced(last);
            operand = next;
        }
        last
    }

    #[inline]
    fn update_use(&mut self, user: u32, at: usize, new: Operand) {
        let old = std::mem::replace(&mut self.nodes.operands[at], new);
        if O::IS_PRESENT && old != new {
            if let Some((uses, nodes)) = self.tracked() {
                uses.add(nodes, user, new);
            }
            self.observer.use_changed(&self.nodes, user, old, new);
        }
    }

    #[inline]
    fn announce(&mut self, id: u32) {
        if let Some((uses, nodes)) = self.tracked() {
            uses.add_all(nodes, id);
        }
        self.observer.inserted(&self.nodes, id);
    }

    #[inline]
    fn remove(&mut self, id: u32, state: State) {
        let is_reported = O::IS_PRESENT && self.is_live(id);
        if is_reported {
            self.observer.erasing(&self.nodes, id);
        }
        let users = (state != State::Erased && self.tracked().is_some()).then(|| self.tracked_users(id));
        self.unlink(id);
        self.nodes.entries[id as usize].state = state;
        self.changed = true;
        users.into_iter().flatten().for_each(|user| _ = self.operands(user));
        if is_reported {
            self.observer.erased(&self.nodes, id);
        }
    }

    #[inline]
    fn allocate(&mut self, instruction: Instruction, operands: impl IntoIterator<Item = Operand>, state: State) -> u32 {
        let Nodes { entries, operands: all } = &mut self.nodes;
        let (id, start) = (entries.len() as u32, all.len() as u32);
        all.extend(operands);
        entries.push(Entry { instruction, start, len: all.len() as u32 - start, previous: id, next: id, state });
        id
    }

    #[inline]
    fn unlink(&mut self, id: u32) {
        let entries = &mut self.nodes.entries;
        let Entry { previous, next, .. } = entries[id as usize];
        entries[previous as usize].next = next;
        entries[next as usize].previous = previous;
    }
}
