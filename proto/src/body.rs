//! Bodies, both ways. Reading checks the encoding; what it means is for [`inferry_ir::verify`] to check.

use inferry_ir::{Body, Flags, Instruction, Op, Operand, Origin, Site, Source, Term};

use crate::{Error, TermList, TermWriter, v1};

/// An operand is its index, shifted by this, and its kind.
const KIND_BITS: u32 = 3;

/// The flags with these bits.
pub fn read_flags(bits: u32) -> Result<Flags, Error> {
    let flags = u16::try_from(bits).ok().and_then(Flags::from_bits);
    flags.ok_or_else(|| Error::new(format!("{bits} is not a set of flags")))
}

impl TermList {
    /// The body is not verified.
    pub fn read_body(&self, wire: &v1::Body) -> Result<Source, Error> {
        check_lengths(wire)?;
        let mut body = Body::with_capacity(wire.ops.len(), wire.operands.len());
        let (mut encoded, mut operands) = (wire.operands.iter(), Vec::new());
        for (index, &count) in wire.operand_counts.iter().enumerate() {
            let place = |error: Error| error.within(format_args!("instruction {index}"));
            for &operand in encoded.by_ref().take(count as usize) {
                operands.push(self.operand(operand).map_err(place)?);
            }
            body.push(self.instruction(wire, index).map_err(place)?, operands.drain(..));
        }
        body.slots = wire.slots.iter().map(|&name| self.get(name)).collect::<Result<_, _>>()?;
        for &[site, statement, callee] in wire.inlined_calls.as_chunks().0 {
            body.sites.push(Site { call: Origin { site, statement }, callee: self.get(callee)? });
        }
        Ok(Source { body, positions: wire.lines.iter().map(|&line| (line, 0)).collect() })
    }

    fn instruction(&self, wire: &v1::Body, index: usize) -> Result<Instruction, Error> {
        let number = wire.ops[index];
        let op = usize::try_from(number).ok().and_then(|number| Op::PORTABLE.get(number.checked_sub(1)?));
        let column = |list: &[u32]| list.get(index).copied().unwrap_or(0);
        Ok(Instruction {
            op: *op.ok_or_else(|| Error::new(format!("{number} is not an op")))?,
            flags: read_flags(column(&wire.flags))?,
            ty: wire.types.get(index).map_or(Ok(Term::ANY), |&ty| self.get(ty))?,
            origin: Origin { site: column(&wire.sites), statement: column(&wire.statements) },
        })
    }

    fn operand(&self, encoded: u32) -> Result<Operand, Error> {
        let index = encoded >> KIND_BITS;
        Ok(match encoded % (1 << KIND_BITS) {
            0 => Operand::Result(index),
            1 => Operand::Argument(index),
            2 => Operand::Constant(self.get(index)?),
            3 => Operand::Slot(index),
            4 => Operand::Global(self.get(index)?),
            5 => Operand::Static(index),
            6 => Operand::Block(index),
            kind => return Err(Error::new(format!("{kind} is not a kind of operand"))),
        })
    }
}

fn check_lengths(wire: &v1::Body) -> Result<(), Error> {
    let count = wire.ops.len();
    let optional = |list: &[u32]| list.is_empty() || list.len() == count;
    let operands: u64 = wire.operand_counts.iter().map(|&count| u64::from(count)).sum();
    let lists = [
        ("operand_counts", wire.operand_counts.len() == count),
        ("operands", wire.operands.len() as u64 == operands),
        ("flags", optional(&wire.flags)),
        ("types", optional(&wire.types)),
        ("statements", optional(&wire.statements)),
        ("sites", optional(&wire.sites)),
        ("inlined_calls", wire.inlined_calls.len().is_multiple_of(3)),
    ];
    let wrong = lists.into_iter().find(|(_, right)| !right);
    wrong.map_or(Ok(()), |(name, _)| Err(Error::new(format!("the body's list `{name}` has the wrong length"))))
}

impl TermWriter<'_> {
    /// Leaves `lines` empty, and likewise each list that would hold only its default.
    pub fn write_body(&mut self, body: &Body) -> Result<v1::Body, Error> {
        let instructions = body.instructions();
        let column = |field: fn(&Instruction) -> u32| match instructions.iter().all(|each| field(each) == 0) {
            true => Vec::new(),
            false => instructions.iter().map(field).collect(),
        };
        let typed = if instructions.iter().all(|each| each.ty == Term::ANY) { &[] } else { instructions };
        let mut inlined_calls = Vec::with_capacity(3 * body.sites.len());
        for site in &body.sites {
            inlined_calls.extend([site.call.site, site.call.statement, self.write(site.callee)?]);
        }
        Ok(v1::Body {
            ops: instructions.iter().map(|each| each.op as i32 + 1).collect(),
            operand_counts: (0..instructions.len() as u32).map(|index| body.operands(index).len() as u32).collect(),
            operands: body.all_operands().iter().map(|&operand| self.operand(operand)).collect::<Result<_, _>>()?,
            flags: column(|each| each.flags.bits().into()),
            types: self.write_all(typed.iter().map(|each| each.ty))?,
            statements: column(|each| each.origin.statement),
            sites: column(|each| each.origin.site),
            slots: self.write_all(body.slots.iter().copied())?,
            inlined_calls,
            lines: Vec::new(),
        })
    }

    fn operand(&mut self, operand: Operand) -> Result<u32, Error> {
        let (kind, index) = match operand {
            Operand::Result(index) => (0, index),
            Operand::Argument(index) => (1, index),
            Operand::Constant(term) => (2, self.write(term)?),
            Operand::Slot(index) => (3, index),
            Operand::Global(term) => (4, self.write(term)?),
            Operand::Static(index) => (5, index),
            Operand::Block(index) => (6, index),
        };
        Ok(index << KIND_BITS | kind)
    }
}
