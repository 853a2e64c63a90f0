//! Who uses a closure or a box, and what a box is certain to hold.

use inferry_ir::{Body, Editor, Op, Operand};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::trace::trace;
use crate::{Watch, Watched};

type Ids = SmallVec<u32, 4>;

/// The uses of a value, and of its conversions, if none of them lets it escape.
#[derive(Default)]
pub(super) struct Family {
    /// The value's own instruction, its conversions and the notes on them. Each comes before those that use it.
    pub members: Ids,
    /// Retains and releases.
    pub counts: Ids,
    pub loads: Ids,
    /// The stores into it.
    pub stores: Ids,
    /// The stores of it into a box.
    pub stored: Ids,
}

impl Family {
    pub fn of(editor: &mut Watched, root: u32) -> Option<Self> {
        let mut family = Self { members: [root].into(), ..Self::default() };
        let mut next = 0;
        while let Some(&member) = family.members.get(next) {
            next += 1;
            for user in editor.users(member) {
                let op = editor.instruction(user).op;
                let is_only_first = !editor.operands(user)[1..].contains(&Operand::Result(member));
                let list = match op {
                    Op::Pi | Op::View | Op::Note if is_only_first => &mut family.members,
                    Op::Retain | Op::Release => &mut family.counts,
                    Op::LoadBox => &mut family.loads,
                    Op::StoreBox if is_only_first => &mut family.stores,
                    Op::StoreBox => &mut family.stored,
                    _ => return None,
                };
                list.push(user);
            }
        }
        Some(family)
    }
}

/// A box with one store, whose other uses are only loads, retains and releases.
pub(super) struct Contents {
    pub family: Family,
    pub store: u32,
    /// The instructions that can run after the box is made and before the store.
    pub early: FxHashSet<u32>,
}

impl Contents {
    pub fn of(editor: &Watched, family: Family) -> Option<Self> {
        let ([store], []) = (&family.stores[..], &family.stored[..]) else { return None };
        let (store, early) = (*store, reachable(editor, family.members[0], *store));
        early.contains(&store).then_some(Self { family, store, early })
    }

    /// Replaces the loads that the store comes before by what it stores.
    pub fn forward(&self, editor: &mut Watched) {
        for &load in self.family.loads.iter().filter(|load| !self.early.contains(load)) {
            let value = editor.operands(self.store)[1];
            editor.replace(load, value);
        }
    }

    /// Whether the store can run twice for one box.
    pub fn may_store_again(&self, editor: &Watched) -> bool {
        let is_straight = !self.early.iter().any(|&id| editor.instruction(id).op.is_terminator());
        !is_straight && reachable(editor, self.store, self.family.members[0]).contains(&self.store)
    }
}

/// The nodes that can run after `from`, on paths that end at `until`. A handler counts as following its `Enter`.
fn reachable(editor: &Watched, from: u32, until: u32) -> FxHashSet<u32> {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![editor.next(from)]);
    while let Some(id) = pending.pop() {
        if !seen.insert(id) || id == until {
            continue;
        } else if editor.is_live(id) && editor.instruction(id).op.is_terminator() {
            pending.extend(editor.targets(id));
        } else {
            pending.push(editor.next(id));
        }
    }
    seen
}

/// The body with what is called read directly, not from a box, wherever the pass would see through the box.
/// Inference then knows those callees too.
pub(crate) fn forward_called_loads(body: Body) -> Body {
    if !body.instructions().iter().any(|instruction| instruction.op == Op::LoadBox) {
        return body;
    }
    let mut editor = Watch::over(Editor::load(&body), false);
    let mut closed = FxHashSet::default();
    for call in editor.ids().filter(|&id| super::is_call(&editor, id)).collect::<Vec<_>>() {
        let (_, trail) = trace(&mut editor, call, |object| closed.contains(&object));
        closed.extend(trail.blocker);
    }
    let blocks = editor.prune();
    editor.finish(&blocks)
}
