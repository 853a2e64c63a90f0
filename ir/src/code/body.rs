//! The compact form of a body: instructions in order, with blocks as the runs between terminators.

use std::ops::Range;

use super::{Instruction, Operand, Site};
use crate::{Digester, Term, Universe};

/// Built by appending. Block 0 is the entry, and no instruction jumps to it. The accessors assume a verified body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    instructions: Vec<Instruction>,
    /// For each instruction, where its operands end.
    operand_ends: Vec<u32>,
    operands: Vec<Operand>,
    /// For each block, where its instructions end.
    block_ends: Vec<u32>,
    /// The slots' names, as symbols. They appear in `UndefVarError`s.
    pub slots: Vec<Term>,
    pub sites: Vec<Site>,
}

impl Body {
    pub fn with_capacity(instructions: usize, operands: usize) -> Self {
        Self {
            instructions: Vec::with_capacity(instructions),
            operand_ends: Vec::with_capacity(instructions),
            operands: Vec::with_capacity(operands),
            ..Self::default()
        }
    }

    /// Appends an instruction and returns its index. A terminator ends the current block.
    #[inline]
    pub fn push(&mut self, instruction: Instruction, operands: impl IntoIterator<Item = Operand>) -> u32 {
        let index = self.instructions.len() as u32;
        self.instructions.push(instruction);
        self.operands.extend(operands);
        self.operand_ends.push(self.operands.len() as u32);
        if instruction.op.is_terminator() {
            self.block_ends.push(index + 1);
        }
        index
    }

    #[inline]
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    #[inline]
    pub fn instruction(&self, index: u32) -> &Instruction {
        &self.instructions[index as usize]
    }

    #[inline]
    pub fn operands(&self, index: u32) -> &[Operand] {
        &self.operands[self.operand_range(index)]
    }

    /// Where an instruction's operands are among [`Body::all_operands`].
    #[inline]
    pub fn operand_range(&self, index: u32) -> Range<usize> {
        run(&self.operand_ends, index)
    }

    /// The operands of all instructions, in order.
    pub fn all_operands(&self) -> &[Operand] {
        &self.operands
    }

    #[inline]
    pub fn block_count(&self) -> u32 {
        self.block_ends.len() as u32
    }

    /// The indices of a block's instructions.
    #[inline]
    pub fn block(&self, block: u32) -> Range<u32> {
        let Range { start, end } = run(&self.block_ends, block);
        start as u32..end as u32
    }

    pub fn block_of(&self, instruction: u32) -> u32 {
        self.block_ends.partition_point(|&end| end <= instruction) as u32
    }

    /// The blocks that a block's terminator names. For `Enter` they include the handler.
    pub fn successors(&self, block: u32) -> impl DoubleEndedIterator<Item = u32> {
        self.operands(self.block_ends[block as usize] - 1).iter().filter_map(|operand| match operand {
            Operand::Block(successor) => Some(*successor),
            _ => None,
        })
    }

    pub fn digest_into(&self, universe: &Universe, digester: &mut Digester) {
        digester.number(self.instructions.len() as u64);
        for (index, instruction) in (0..).zip(&self.instructions) {
            let Instruction { op, flags, ty, origin } = *instruction;
            digester.number(op as u64).number(flags.bits().into()).number(u64::from(ty == Term::ANY));
            if ty != Term::ANY {
                digester.digest(universe.digest(ty));
            }
            digester.number(origin.site.into()).number(origin.statement.into());
            digester.number(self.operands(index).len() as u64);
            for operand in self.operands(index) {
                match *operand {
                    Operand::Result(at) => digester.number(0).number(at.into()),
                    Operand::Argument(at) => digester.number(1).number(at.into()),
                    Operand::Constant(term) => digester.number(2).digest(universe.digest(term)),
                    Operand::Slot(at) => digester.number(3).number(at.into()),
                    Operand::Global(term) => digester.number(4).digest(universe.digest(term)),
                    Operand::Static(at) => digester.number(5).number(at.into()),
                    Operand::Block(at) => digester.number(6).number(at.into()),
                };
            }
        }
        digester.number(self.slots.len() as u64).number(self.sites.len() as u64);
        for &name in &self.slots {
            digester.digest(universe.digest(name));
        }
        for site in &self.sites {
            digester.number(site.call.site.into()).number(site.call.statement.into());
            digester.digest(universe.digest(site.callee));
        }
    }
}

#[inline]
fn run(ends: &[u32], index: u32) -> Range<usize> {
    let start = index.checked_sub(1).map_or(0, |before| ends[before as usize]);
    start as usize..ends[index as usize] as usize
}
