//! Removes the closures and boxes that nothing but retains and releases still uses.
//!
//! Each retain or release of such an object becomes one of everything that it holds. Those then have as many
//! references from it as it had itself, and lose the last just when it would have been freed.

use inferry_ir::{Instruction, Op, Operand};
use smallvec::SmallVec;

use super::{
    Frontend, Inliner,
    boxes::{Contents, Family},
    trace::unconverted,
};

/// How many instructions before a release are searched for the retain that it cancels.
const CANCELLING_DISTANCE: usize = 32;

/// A closure stays if removing it would add more retains and releases than this. They multiply when closures nest.
const MOST_ADDED_COUNTS: usize = 1024;

impl<F: Frontend> Inliner<'_, F> {
    /// Inserts a retain or a release of `value`. A release cancels a retain just before it.
    pub(super) fn count(&mut self, before: u32, count: Instruction, value: Operand) {
        let editor = &mut *self.editor;
        let (object, mut at) = (unconverted(editor, value), editor.previous(before));
        for _ in 0..if count.op == Op::Release { CANCELLING_DISTANCE } else { 0 } {
            match editor.instruction(at).op {
                Op::Retain if editor.peek_operands(at).any(|retained| unconverted(editor, retained) == object) => {
                    return editor.erase(at);
                }
                // None of these can free anything.
                Op::Retain | Op::Pi | Op::View | Op::FunctionRef | Op::LoadBox => at = editor.previous(at),
                _ => break,
            }
        }
        editor.insert(before, Instruction { origin: editor.instruction(before).origin, ..count }, [value]);
    }

    /// Notes that what an instruction uses is about to lose that use.
    pub(super) fn loosen_operands(&mut self, id: u32) {
        for position in 0..self.editor.operands(id).len() {
            let operand = self.editor.operands(id)[position];
            self.loosen(operand);
        }
    }

    pub(super) fn loosen(&mut self, value: Operand) {
        let editor = &mut *self.editor;
        match editor.definition(unconverted(editor, value)) {
            Some((id, Op::PartialApply | Op::ThinToThick | Op::AllocBox)) => {
                self.is_loose.resize(editor.id_count(), false);
                if !std::mem::replace(&mut self.is_loose[id as usize], true) {
                    self.loose.push_back(id);
                }
            }
            Some((_, Op::FunctionRef)) if let Operand::Result(id) = value => editor.erase_later(id),
            _ => {}
        }
    }

    pub(super) fn clean_up(&mut self) {
        while let Some(id) = self.loose.pop_front() {
            self.is_loose[id as usize] = false;
            if self.editor.instruction(id).op == Op::AllocBox {
                self.wake(id);
                self.remove_box(id);
            } else {
                self.remove_closure(id);
            }
        }
        self.editor.erase_dead(|instruction| matches!(instruction.op, Op::FunctionRef | Op::View | Op::Pi));
    }

    fn remove_closure(&mut self, closure: u32) -> Option<()> {
        let family = self.editor.is_live(closure).then(|| Family::of(self.editor, closure))?;
        let family = family.filter(|it| it.loads.is_empty() && it.stores.is_empty())?;
        // Removing a box loosens what it holds, which brings the closure back here.
        for &store in &family.stored {
            let address = self.editor.operands(store)[0];
            let (object, _) = self.editor.definition(unconverted(self.editor, address))?;
            self.remove_box(object)?;
        }
        family.stored.is_empty().then(|| self.dissolve(&family, closure))?
    }

    pub(super) fn stores_function(&mut self, store: u32) -> bool {
        let value = self.editor.operands(store)[1];
        match unconverted(self.editor, value) {
            Operand::Constant(value) => self.frontend.is_function(value),
            value => {
                matches!(self.editor.definition(value), Some((_, Op::FunctionRef | Op::PartialApply | Op::ThinToThick)))
            }
        }
    }

    /// Only a box for a function goes. Any other is the program's own object.
    fn remove_box(&mut self, object: u32) -> Option<()> {
        let is_box = self.editor.is_live(object) && self.editor.instruction(object).op == Op::AllocBox;
        let family = is_box.then(|| Family::of(self.editor, object))??;
        self.stores_function(*family.stores.first()?).then_some(())?;
        let contents = Contents::of(self.editor, family)?;
        let Contents { family, early, .. } = &contents;
        let is_retained = family.counts.iter().any(|&count| self.editor.instruction(count).op == Op::Retain);
        if family.loads.iter().chain(&family.counts).any(|user| early.contains(user))
            || is_retained && contents.may_store_again(self.editor)
        {
            return None;
        }
        contents.forward(self.editor);
        self.dissolve(family, contents.store)
    }

    /// `holder` is the closure itself, or the store into the box.
    fn dissolve(&mut self, family: &Family, holder: u32) -> Option<()> {
        let holds = self.frontend.holds(self.editor, holder).ok()?;
        let operands = self.editor.operands(holder).iter().copied().zip(holds);
        let owned: SmallVec<_, 4> =
            operands.filter_map(|(value, hold)| Some((value, hold.filter(|it| it.owned)?))).collect();
        if family.counts.len().saturating_sub(1) * owned.len().saturating_sub(1) > MOST_ADDED_COUNTS {
            return None;
        }
        // Retains go first, so that the releases find them.
        for op in [Op::Retain, Op::Release] {
            for &count in &family.counts {
                if self.editor.is_live(count) && self.editor.instruction(count).op == op {
                    for &(value, hold) in &owned {
                        self.count(count, if op == Op::Retain { hold.retain } else { hold.release }, value);
                    }
                    self.editor.erase(count);
                }
            }
        }
        for &id in family.stores.iter().chain(family.members.iter().rev()) {
            let operands = SmallVec::<Operand, 4>::from(self.editor.operands(id));
            let is_outside =
                |&operand: &Operand| unconverted(self.editor, operand) != Operand::Result(family.members[0]);
            let outside: SmallVec<Operand, 4> = operands.into_iter().filter(is_outside).collect();
            outside.into_iter().for_each(|operand| self.loosen(operand));
            self.editor.erase(id);
        }
        Some(())
    }
}
