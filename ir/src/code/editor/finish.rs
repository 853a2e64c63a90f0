//! From an editor back to the compact form.

use smallvec::SmallVec;

use super::{BlockSpan, Editor, Observer};
use crate::{Body, Instruction, Op, Operand, Origin, Site, Term};

impl<O: Observer> Editor<O> {
    /// The body, with its blocks in the order of `blocks`, which [`Editor::prune`] gave since control flow last
    /// changed. A block that only one jump leads to is merged into the block before. The first target of a `Branch`
    /// or `Enter` is always the next block, and is not also its second.
    pub fn finish(self, blocks: &[BlockSpan]) -> Body {
        self.finish_observed(blocks).0
    }

    /// As [`Editor::finish`], and gives back the observer.
    pub fn finish_observed(mut self, blocks: &[BlockSpan]) -> (Body, O) {
        // The instructions to keep, and for each id its index, or for a label or terminator its block's.
        let mut order = Vec::with_capacity(self.entries.len());
        let mut index = vec![0; self.entries.len() + 2 * blocks.len()];
        let mut block_of = vec![0; index.len()];
        let (mut block_count, mut operand_count) = (0, 0);
        for (at, block) in blocks.iter().enumerate() {
            block_of[block.label as usize] = block_count;
            let mut id = self.next(block.label);
            while id != block.terminator {
                index[id as usize] = order.len() as u32;
                operand_count += self.entries[id as usize].len as usize;
                order.push(id);
                id = self.next(id);
            }
            let (first, second) = {
                let mut targets = self.targets(id);
                (targets.next(), targets.next())
            };
            let follows = blocks.get(at + 1).filter(|next| Some(next.label) == first);
            let has_phis = |next: &BlockSpan| self.after_phis(next.label) != self.next(next.label);
            let op = self.instruction(id).op;
            if op == Op::Goto && follows.is_some_and(|next| next.entries == 1 && !has_phis(next)) {
                continue;
            }
            let falls_through = matches!(op, Op::Branch | Op::Enter);
            let detour = (falls_through && (follows.is_none() || first == second)).then(|| self.add_detour(id));
            for (label, terminator) in [(None, id)].into_iter().chain(detour.map(|(label, jump)| (Some(label), jump))) {
                label.into_iter().for_each(|label| block_of[label as usize] = block_count);
                (index[terminator as usize], block_of[terminator as usize]) = (order.len() as u32, block_count);
                order.push(terminator);
                block_count += 1;
            }
        }
        let mut body = Body::with_capacity(order.len(), operand_count + 3 * block_count as usize);
        let mut site_numbers = vec![0; self.sites.len() + 1];
        for id in order {
            let mut instruction = *self.instruction(id);
            instruction.origin = self.keep_site(instruction.origin, &mut site_numbers, &mut body.sites);
            let operands = match (instruction.op, self.operands(id)) {
                (Op::Upsilon, [Operand::UNDEFINED]) => &[],
                (_, operands) => operands,
            };
            let renumbered = operands.iter().map(|&operand| match operand {
                Operand::Result(id) => Operand::Result(index[id as usize]),
                Operand::Block(id) => Operand::Block(block_of[id as usize]),
                // Whatever reads an undefined value does not run, so any value serves.
                Operand::UNDEFINED => Operand::Constant(Term::NOTHING),
                other => other,
            });
            body.push(instruction, renumbered);
        }
        body.slots = self.slots;
        (body, self.observer)
    }

    /// Sends a terminator's first edge through a new block that only jumps. Returns its label and its jump.
    fn add_detour(&mut self, terminator: u32) -> (u32, u32) {
        let position = usize::from(self.instruction(terminator).op == Op::Branch);
        let [target, other] = [position, position + 1].map(|at| self.raw_operands(terminator)[at]);
        let (label, before) = (self.new_label(), self.next(terminator));
        self.place(label, before);
        let jump = self.insert(before, Instruction::new(Op::Goto, self.instruction(terminator).origin), [target]);
        self.set_operand(terminator, position, Operand::Block(label));
        let Operand::Block(target_label) = target else { return (label, jump) };
        let mut phi = self.next(target_label);
        while self.instruction(phi).op == Op::Phi {
            let mut edges = self.raw_operands(phi).to_vec();
            if let Some(at) = edges.iter().position(|&edge| edge == Operand::Block(terminator)) {
                if target == other {
                    edges.extend([Operand::Block(jump), edges[at + 1]]);
                } else {
                    edges[at] = Operand::Block(jump);
                }
                self.set_operands(phi, edges);
            }
            phi = self.next(phi);
        }
        (label, jump)
    }

    /// Renumbers an origin for a list that has only the sites in use, adding its site and those around it.
    #[inline]
    fn keep_site(&self, origin: Origin, numbers: &mut [u32], kept: &mut Vec<Site>) -> Origin {
        let is_new = |&site: &u32| site != 0 && numbers[site as usize] == 0;
        if is_new(&origin.site) {
            let outer = |&site: &u32| Some(self.sites[site as usize - 1].call.site).filter(is_new);
            let new: SmallVec<u32, 16> = std::iter::successors(Some(origin.site), outer).collect();
            for number in new.into_iter().rev() {
                let site = self.sites[number as usize - 1];
                kept.push(Site { call: Origin { site: numbers[site.call.site as usize], ..site.call }, ..site });
                numbers[number as usize] = kept.len() as u32;
            }
        }
        Origin { site: numbers[origin.site as usize], ..origin }
    }
}
