//! Keeping control flow tidy: which blocks can run, in what order, and what that means for their phis.

use smallvec::SmallVec;

use super::{Editor, Observer, State};
use crate::{Instruction, Op, Operand, Term};

/// A block of an editor, as [`Editor::prune`] found it. Edits to control flow outdate it.
#[derive(Clone, Copy, Debug)]
pub struct BlockSpan {
    pub label: u32,
    pub terminator: u32,
    /// How many edges lead here.
    pub entries: u32,
}

impl<O: Observer> Editor<O> {
    /// Settles branches on constants, erases the blocks that cannot be reached, drops the phi edges that went with
    /// them and replaces phis that have one value left. Returns the remaining blocks in reverse postorder, with the
    /// first target of a terminator next where that is possible.
    pub fn prune(&mut self) -> Vec<BlockSpan> {
        let mut blocks = self.list_blocks();
        if blocks.len() == 1 {
            return blocks;
        }
        // A label has no operands, so its `start` is free to hold its position in `blocks`.
        let position = |editor: &Self, label: u32| editor.entries[label as usize].start as usize;
        let mut postorder = Vec::with_capacity(blocks.len());
        let mut pending = vec![(0, false)];
        let mut visited = vec![false; blocks.len()];
        while let Some((at, leaving)) = pending.pop() {
            if leaving {
                postorder.push(at);
            } else if !std::mem::replace(&mut visited[at], true) {
                pending.push((at, true));
                self.settle_branch(blocks[at].terminator);
                for target in self.targets(blocks[at].terminator).map(|label| position(self, label)) {
                    blocks[target].entries += 1;
                    pending.push((target, false));
                }
            }
        }
        for (block, visited) in blocks.iter().zip(visited) {
            if !visited {
                self.erase_block(*block);
            }
        }
        let order: Vec<_> = postorder.into_iter().rev().map(|at| blocks[at]).collect();
        order.iter().for_each(|&block| self.prune_phis(block));
        order
    }

    fn list_blocks(&mut self) -> Vec<BlockSpan> {
        let mut blocks = Vec::new();
        let mut label = Editor::ENTRY;
        loop {
            let mut terminator = self.next(label);
            while !self.instruction(terminator).op.is_terminator() {
                terminator = self.next(terminator);
            }
            self.nodes.entries[label as usize].start = blocks.len() as u32;
            blocks.push(BlockSpan { label, terminator, entries: 0 });
            label = self.next(terminator);
            if label == Editor::ENTRY {
                return blocks;
            }
        }
    }

    fn settle_branch(&mut self, terminator: u32) {
        let Instruction { op, origin, .. } = *self.instruction(terminator);
        if op == Op::Branch
            && let [Operand::Constant(condition), yes, no] = *self.operands(terminator)
            && let Some(holds) = condition.as_bool()
        {
            self.rewrite(terminator, Instruction::new(Op::Goto, origin), [if holds { yes } else { no }]);
        }
    }

    /// What is left of a use of one of its results, such as a `PhiC`'s, is an undefined value.
    fn erase_block(&mut self, block: BlockSpan) {
        let mut id = self.next(block.label);
        self.erase(block.label);
        loop {
            self.replace(id, Operand::UNDEFINED);
            if id == block.terminator {
                return;
            }
            id = self.next(id);
        }
    }

    fn prune_phis(&mut self, block: BlockSpan) {
        let mut id = self.next(block.label);
        let end = self.after_phis(block.label);
        let mut narrowing = SmallVec::<u32, 4>::new();
        while id != end {
            let instruction = *self.instruction(id);
            let operands = SmallVec::<Operand, 8>::from(self.operands(id));
            let mut kept = SmallVec::<Operand, 8>::new();
            let (mut edges, mut only, mut several) = (0, None, false);
            if instruction.op == Op::PhiC {
                kept.extend(operands.iter().copied().filter(|&upsilon| upsilon != Operand::UNDEFINED));
                several = true;
            }
            for pair in operands.as_chunks::<2>().0.iter().filter(|_| instruction.op == Op::Phi) {
                let (Operand::Block(from), value) = (pair[0], pair[1]) else { continue };
                let count = self.targets(from).filter(|&target| target == block.label).count() as u32;
                if self.entries[from as usize].state == State::Live && count > 0 && value != Operand::UNDEFINED {
                    kept.extend(pair);
                    edges += count;
                    several |= value != Operand::Result(id) && *only.get_or_insert(value) != value;
                }
            }
            match only {
                None if !several => self.replace(id, Operand::UNDEFINED),
                // With an edge missing, the one value need not have been computed.
                Some(value) if !several && (edges == block.entries || matches!(value, Operand::Constant(_))) => {
                    let same_type = match value {
                        Operand::Result(source) => self.instruction(source).ty == instruction.ty,
                        other => matches!(other, Operand::Constant(_)),
                    };
                    if same_type || instruction.ty == Term::ANY {
                        self.replace(id, value);
                    } else {
                        self.rewrite(id, Instruction { op: Op::Pi, ..instruction }, [value]);
                        narrowing.push(id);
                    }
                }
                _ if kept.len() < operands.len() => self.set_operands(id, kept),
                _ => {}
            }
            id = self.next(id);
        }
        narrowing.into_iter().for_each(|pi| self.relocate(pi, end));
    }
}
