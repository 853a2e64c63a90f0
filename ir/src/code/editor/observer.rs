//! Being told of edits. The observer is a type parameter of the editor, so `()` compiles to nothing.

use super::Nodes;
use crate::Operand;

/// Only instructions are reported, not labels. Each method does nothing unless it is overridden.
#[allow(unused_variables)]
pub trait Observer {
    /// False only if the observer ignores everything. An editor without one cannot track uses either.
    const IS_PRESENT: bool = true;

    /// The instruction is in the list, and so is all that was inserted together with it.
    fn inserted(&mut self, nodes: &Nodes, id: u32) {}

    /// The instruction has been given another op, type or list of operands.
    fn rewritten(&mut self, nodes: &Nodes, id: u32) {}

    /// One operand of `user` was `old` and is now `new`. The uses of a replaced instruction change at once if the
    /// editor [tracks uses](super::Editor::track_uses), and otherwise when they are next read.
    fn use_changed(&mut self, nodes: &Nodes, user: u32, old: Operand, new: Operand) {}

    /// The instruction is about to go. It is still in the list, with its operands and its uses.
    fn erasing(&mut self, nodes: &Nodes, id: u32) {}

    fn erased(&mut self, nodes: &Nodes, id: u32) {}
}

impl Observer for () {
    const IS_PRESENT: bool = false;
}

/// Tells both, in order.
impl<A: Observer, B: Observer> Observer for (A, B) {
    const IS_PRESENT: bool = A::IS_PRESENT || B::IS_PRESENT;

    #[inline]
    fn inserted(&mut self, nodes: &Nodes, id: u32) {
        self.0.inserted(nodes, id);
        self.1.inserted(nodes, id);
    }

    #[inline]
    fn rewritten(&mut self, nodes: &Nodes, id: u32) {
        self.0.rewritten(nodes, id);
        self.1.rewritten(nodes, id);
    }

    #[inline]
    fn use_changed(&mut self, nodes: &Nodes, user: u32, old: Operand, new: Operand) {
        self.0.use_changed(nodes, user, old, new);
        self.1.use_changed(nodes, user, old, new);
    }

    #[inline]
    fn erasing(&mut self, nodes: &Nodes, id: u32) {
        self.0.erasing(nodes, id);
        self.1.erasing(nodes, id);
    }

    #[inline]
    fn erased(&mut self, nodes: &Nodes, id: u32) {
        self.0.erased(nodes, id);
        self.1.erased(nodes, id);
    }
}
