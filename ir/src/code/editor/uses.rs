//! From a value to its uses, and the removal of code that has none.
//!
//! Most passes never ask for uses, so the lists are built at the first question and kept up from then on. They are
//! only added to: a link whose user has gone or changed is dropped when it is next met.

use smallvec::SmallVec;

use super::{Editor, Nodes, Observer};
use crate::{Instruction, Operand};

const END: u32 = u32::MAX;

pub(super) struct Uses {
    /// For each id, its latest link.
    heads: Vec<u32>,
    /// A user, and the link before.
    links: Vec<(u32, u32)>,
}

impl Uses {
    pub(super) fn add(&mut self, nodes: &Nodes, user: u32, operand: Operand) {
        if let Operand::Result(used) = nodes.meaning(operand) {
            self.heads.resize(nodes.id_count(), END);
            let before = std::mem::replace(&mut self.heads[used as usize], self.links.len() as u32);
            self.links.push((user, before));
        }
    }

    pub(super) fn add_all(&mut self, nodes: &Nodes, user: u32) {
        nodes.raw_operands(user).iter().for_each(|&operand| self.add(nodes, user, operand));
    }

    /// Shows `visit` the users of `id` until it returns false.
    fn walk(&mut self, nodes: &Nodes, id: u32, mut visit: impl FnMut(u32) -> bool) {
        let (mut kept, mut link) = (None, self.heads.get(id as usize).copied().unwrap_or(END));
        while link != END {
            let (user, before) = self.links[link as usize];
            if !nodes.is_live(user) || !nodes.peek_operands(user).any(|it| it == Operand::Result(id)) {
                *kept.map_or(&mut self.heads[id as usize], |kept: u32| &mut self.links[kept as usize].1) = before;
            } else if visit(user) {
                kept = Some(link);
            } else {
                return;
            }
            link = before;
        }
    }
}

impl<O: Observer> Editor<O> {
    /// From now on a replacement changes its uses at once. This takes time linear in the body, the first time.
    pub fn track_uses(&mut self) {
        const { assert!(O::IS_PRESENT, "an editor without an observer keeps no lists of uses") };
        if self.uses.is_none() {
            let mut uses = Uses { heads: Vec::new(), links: Vec::with_capacity(self.nodes.operands.len()) };
            let mut id = self.next(Editor::ENTRY);
            while id != Editor::ENTRY {
                self.operands(id);
                uses.add_all(&self.nodes, id);
                id = self.next(id);
            }
            self.uses = Some(Box::new(uses));
        }
    }

    /// The instructions that use the result of `id`, each once, oldest first.
    pub fn users(&mut self, id: u32) -> SmallVec<u32, 4> {
        self.track_uses();
        self.tracked_users(id)
    }

    pub fn is_used(&mut self, id: u32) -> bool {
        self.track_uses();
        let mut found = false;
        self.uses.iter_mut().for_each(|uses| uses.walk(&self.nodes, id, |_| !std::mem::replace(&mut found, true)));
        found
    }

    /// Empty unless uses are tracked.
    pub(super) fn tracked_users(&mut self, id: u32) -> SmallVec<u32, 4> {
        let mut users = SmallVec::new();
        if let Some(uses) = self.tracked() {
            let (uses, nodes) = uses;
            uses.walk(nodes, id, |user| {
                users.push(user);
                true
            });
        }
        users.sort_unstable();
        users.dedup();
        users
    }

    #[inline]
    pub(super) fn tracked(&mut self) -> Option<(&mut Uses, &Nodes)> {
        self.uses.as_deref_mut().filter(|_| O::IS_PRESENT).map(|uses| (uses, &self.nodes))
    }

    /// Makes each use of `old` a use of `new`, and leaves `old` where it is. Unless `old` is an instruction's result
    /// and uses are tracked, this reads the whole body.
    pub fn replace_uses(&mut self, old: Operand, new: Operand) {
        let (old, new) = (self.resolve(old), self.resolve(new));
        let users = match old {
            Operand::Result(id) if self.tracked().is_some() => self.tracked_users(id),
            _ => self.ids().collect(),
        };
        for user in users {
            for position in 0..self.operands(user).len() {
                if self.raw_operands(user)[position] == old {
                    self.set_operand(user, position, new);
                }
            }
        }
    }

    /// Notes that an instruction may have lost its last use. It stays until [`Editor::erase_dead`].
    pub fn erase_later(&mut self, id: u32) {
        self.doomed.push(id);
    }

    /// Erases the instructions noted by [`Editor::erase_later`] that are removable and unused, then likewise those
    /// that they used.
    pub fn erase_dead(&mut self, removable: impl Fn(&Instruction) -> bool) {
        while let Some(id) = self.doomed.pop() {
            if self.is_live(id) && removable(self.instruction(id)) && !self.is_used(id) {
                let used = self.nodes.peek_operands(id).filter_map(|operand| self.nodes.definition(operand));
                self.doomed.extend(used.map(|(id, _)| id));
                self.erase(id);
            }
        }
    }

    /// Erases all removable instructions whose results nothing else needs, dead cycles included.
    pub fn remove_unused(&mut self, removable: impl Fn(&Instruction) -> bool) {
        let mut needed = vec![false; self.id_count()];
        let mut pending = Vec::new();
        let mut id = self.previous(Editor::ENTRY);
        while id != Editor::ENTRY {
            let (instruction, previous) = (self.instruction(id), self.previous(id));
            if !needed[id as usize] && (instruction.op.is_terminator() || !removable(instruction)) {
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
        let mut id = self.next(Editor::ENTRY);
        while id != Editor::ENTRY {
            if !needed[id as usize] {
                self.erase(id);
            }
            id = self.next(id);
        }
    }
}
