//! Checks that a body is well formed, so that passes may index it freely. It takes any body whose terms are well
//! formed, runs in nearly linear time, and does not check types against each other.

use crate::{Body, Dominators, Flow, Node, Op, Operand, Term, Universe};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", instruction.map(|index| format!("instruction {index}: ")).unwrap_or_default())]
pub struct VerifyError {
    /// The index of the instruction at fault, unless the fault is in the body as a whole.
    pub instruction: Option<u32>,
    pub message: String,
}

/// What an operand must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Value,
    /// A value that a phi receives along an edge.
    Incoming,
    /// A value, or a constant that mentions the method's static parameters.
    Template,
    Slot,
    Variable,
    Symbol,
    Instance,
    Block,
    ResultOf(Op),
}

impl Role {
    fn description(self) -> String {
        match self {
            Role::Value | Role::Template => "a value",
            Role::Incoming => "a value other than a slot",
            Role::Slot => "a slot",
            Role::Variable => "a slot, global or static parameter",
            Role::Symbol => "a constant symbol",
            Role::Instance => "a constant method instance",
            Role::Block => "a block",
            Role::ResultOf(op) => return format!("the result of an `{}`", op.name()),
        }
        .into()
    }
}

/// An op's operands: those that it always has, then a group that it may have up to `repeats` times.
pub(crate) struct Shape {
    fixed: &'static [Role],
    group: &'static [Role],
    repeats: usize,
}

impl Shape {
    pub(crate) fn of(op: Op) -> Self {
        use Role::*;
        const MANY: usize = u32::MAX as usize;
        let (fixed, group, repeats): (&[Role], &[Role], usize) = match op {
            Op::Call | Op::New | Op::PartialApply | Op::View => (&[Value], &[Value], MANY),
            Op::Invoke => (&[Instance, Value], &[Value], MANY),
            Op::SplatNew | Op::StoreBox => (&[Value, Value], &[], 0),
            Op::Copy | Op::Pi | Op::Return => (&[Value], &[], 0),
            Op::FunctionRef | Op::ThinToThick | Op::AllocBox | Op::LoadBox => (&[Value], &[], 0),
            Op::Retain | Op::Release | Op::Note | Op::Part => (&[Value], &[], 0),
            Op::Jump => (&[], &[Value], MANY),
            Op::Store => (&[Slot, Value], &[], 0),
            Op::Clear => (&[Slot], &[], 0),
            Op::IsDefined => (&[Variable], &[], 0),
            Op::CheckDefined => (&[Symbol, Value], &[Symbol], 1),
            Op::Phi => (&[], &[Block, Incoming], MANY),
            Op::PhiC => (&[], &[ResultOf(Op::Upsilon)], MANY),
            Op::Upsilon => (&[], &[Value], 1),
            Op::Leave => (&[], &[ResultOf(Op::Enter)], MANY),
            Op::PopException => (&[ResultOf(Op::Enter)], &[], 0),
            Op::Caught | Op::BoundsCheck | Op::Unreachable => (&[], &[], 0),
            Op::Opaque => (&[Symbol], &[Template], MANY),
            Op::Goto => (&[Block], &[], 0),
            Op::Branch => (&[Value, Block, Block], &[], 0),
            Op::Enter => (&[Block, Block], &[Value], 1),
        };
        Self { fixed, group, repeats }
    }

    /// The roles of as many operands as the op can have.
    pub(crate) fn roles(&self) -> impl Iterator<Item = Role> + use<> {
        self.fixed.iter().chain(self.group.iter().cycle().take(self.group.len().saturating_mul(self.repeats))).copied()
    }

    fn admits(&self, count: usize) -> bool {
        let group = self.group.len().max(1);
        count.checked_sub(self.fixed.len()).is_some_and(|rest| rest % group == 0 && rest / group <= self.repeats)
    }

    fn counts(&self) -> String {
        match (self.fixed.len(), self.group.len(), self.repeats) {
            (fixed, _, 0) => fixed.to_string(),
            (fixed, _, 1) => format!("{fixed} or {}", fixed + 1),
            (fixed, 1, _) => format!("at least {fixed}"),
            _ => "pairs of".into(),
        }
    }
}

impl Op {
    /// Whether other instructions may use this one's result as a value.
    pub const fn has_value(self) -> bool {
        !self.is_terminator()
            && !matches!(self, Op::Store | Op::Clear | Op::CheckDefined | Op::Upsilon | Op::Leave | Op::PopException)
            && !matches!(self, Op::StoreBox | Op::Retain | Op::Release | Op::Note)
    }
}

/// `argument_count` includes the function itself. Blocks that cannot be reached need only have sound operands.
pub fn verify(
    universe: &Universe,
    body: &Body,
    argument_count: u32,
    static_parameter_count: u32,
) -> Result<(), VerifyError> {
    let verifier = Verifier { universe, body, argument_count, static_parameter_count };
    verifier.tables().map_err(|message| VerifyError { instruction: None, message: message.into() })?;
    let count = body.instructions().len() as u32;
    (0..count).try_for_each(|index| verifier.instruction(index).or_else(|message| fault(index, message)))?;
    if !body.instruction(count - 1).op.is_terminator() {
        return fault(count - 1, "the body must end with `return`, `goto`, `branch`, `enter` or `unreachable`");
    }
    verify_flow(body)
}

/// The part of [`verify`] that is about paths: phis, dominance and exception regions. It suits any front end's body
/// that ends with a terminator and whose operands name instructions and blocks that exist.
pub fn verify_flow(body: &Body) -> Result<(), VerifyError> {
    let flow = Flow::of(body);
    verify_phis(body, &flow)?;
    verify_dominance(body, &flow)?;
    verify_regions(body, &flow)
}

fn fault(instruction: u32, message: impl Into<String>) -> Result<(), VerifyError> {
    Err(VerifyError { instruction: Some(instruction), message: message.into() })
}

struct Verifier<'a> {
    universe: &'a Universe,
    body: &'a Body,
    argument_count: u32,
    static_parameter_count: u32,
}

impl Verifier<'_> {
    fn tables(&self) -> Result<(), &'static str> {
        if self.body.instructions().is_empty() {
            return Err("the body has no instructions");
        }
        if self.body.slots.iter().any(|&name| self.universe.as_symbol(name).is_none()) {
            return Err("a slot's name is not a symbol");
        }
        for (earlier, site) in (0..).zip(&self.body.sites) {
            if site.call.site > earlier {
                return Err("an inlined call must come after the one that it was made in");
            }
            if !matches!(self.universe[site.callee], Node::Method { .. } | Node::Instance { .. }) {
                return Err("an inlined callee must be a method or a method instance");
            }
        }
        Ok(())
    }

    fn instruction(&self, index: u32) -> Result<(), String> {
        let (instruction, operands) = (self.body.instruction(index), self.body.operands(index));
        let (name, shape) = (instruction.op.name(), Shape::of(instruction.op));
        if instruction.op as usize >= Op::PORTABLE.len() {
            return Err(format!("`{name}` is only for front ends with types of their own"));
        }
        if !shape.admits(operands.len()) {
            return Err(format!("`{name}` takes {} operands, not {}", shape.counts(), operands.len()));
        }
        if instruction.ty != Term::ANY && !self.universe.is_closed_type(instruction.ty) {
            return Err("the result's type must be a type with no loose variables".into());
        }
        if instruction.origin.site as usize > self.body.sites.len() {
            return Err(format!("there is no inlined call {}", instruction.origin.site));
        }
        for ((position, &operand), role) in (1..).zip(operands).zip(shape.roles()) {
            if let Some((what, at)) = self.out_of_range(operand) {
                return Err(format!("there is no {what} {at}"));
            }
            if !self.fits(operand, role) {
                return Err(format!("operand {position} of `{name}` must be {}", role.description()));
            }
            if operand == Operand::Block(0) && instruction.op != Op::Phi {
                return Err("nothing may jump to the entry block".into());
            }
        }
        Ok(())
    }

    fn out_of_range(&self, operand: Operand) -> Option<(&'static str, u32)> {
        let (what, at, count) = match operand {
            Operand::Result(at) => ("instruction", at, self.body.instructions().len() as u32),
            Operand::Argument(at) => ("argument", at, self.argument_count),
            Operand::Slot(at) => ("slot", at, self.body.slots.len() as u32),
            Operand::Static(at) => ("static parameter", at, self.static_parameter_count),
            Operand::Block(at) => ("block", at, self.body.block_count()),
            Operand::Constant(_) | Operand::Global(_) => return None,
        };
        (at >= count).then_some((what, at))
    }

    fn fits(&self, operand: Operand, role: Role) -> bool {
        let universe = self.universe;
        let value = matches!(role, Role::Value | Role::Incoming | Role::Template);
        match operand {
            Operand::Result(at) => {
                let op = self.body.instruction(at).op;
                value && op.has_value() || role == Role::ResultOf(op)
            }
            Operand::Argument(_) => value,
            Operand::Constant(term) => match role {
                Role::Symbol => universe.as_symbol(term).is_some(),
                Role::Instance => matches!(universe[term], Node::Instance { .. }),
                Role::Template => universe.summary(term).loose <= self.static_parameter_count,
                _ => value && term != Term::UNDEFINED && universe.summary(term).loose == 0,
            },
            Operand::Slot(_) => matches!(role, Role::Value | Role::Template | Role::Slot | Role::Variable),
            Operand::Global(term) => (value || role == Role::Variable) && matches!(universe[term], Node::Global { .. }),
            Operand::Static(_) => value || role == Role::Variable,
            Operand::Block(_) => role == Role::Block,
        }
    }
}

fn verify_phis(body: &Body, flow: &Flow) -> Result<(), VerifyError> {
    let mut last_listed_by = vec![None; body.block_count() as usize];
    for block in 0..body.block_count() {
        let is_phi = |index: &u32| matches!(body.instruction(*index).op, Op::Phi | Op::PhiC);
        if let Some(late) = body.block(block).skip_while(is_phi).find(is_phi) {
            return fault(late, "phis must come before the other instructions of their block");
        }
        for index in body.block(block).take_while(is_phi) {
            for operand in body.operands(index) {
                let Operand::Block(from) = *operand else { continue };
                if !body.successors(from).any(|to| to == block) {
                    return fault(index, "the phi lists a block that does not jump here");
                }
                if last_listed_by[from as usize].replace(index) == Some(index) {
                    return fault(index, "the phi lists a block twice");
                }
            }
            if flow.predecessors(block).is_empty() && flow.is_reachable(block) {
                return fault(index, "the entry block can have no phis");
            }
        }
    }
    Ok(())
}

fn verify_dominance(body: &Body, flow: &Flow) -> Result<(), VerifyError> {
    let dominators = Dominators::of(flow);
    let blocks: Vec<u32> = (0..body.block_count()).flat_map(|block| body.block(block).map(move |_| block)).collect();
    for &block in flow.reverse_postorder() {
        // An upsilon need not have run when its `PhiC` does.
        for index in body.block(block).filter(|&index| body.instruction(index).op != Op::PhiC) {
            // A phi uses each value at the end of the block listed before it.
            let (mut user, mut position) = (block, index);
            for operand in body.operands(index) {
                match *operand {
                    Operand::Block(from) if body.instruction(index).op == Op::Phi => {
                        (user, position) = (from, u32::MAX)
                    }
                    Operand::Result(at) if flow.is_reachable(user) => {
                        let definer = blocks[at as usize];
                        if !(if definer == user { at < position } else { dominators.dominates(definer, user) }) {
                            return fault(index, "a value is used here that is not defined on every path to here");
                        }
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}

/// A region is named by its `Enter`. Every path to a block must be in the same one. A handler is outside its own.
fn verify_regions(body: &Body, flow: &Flow) -> Result<(), VerifyError> {
    let mut regions: Vec<Option<Option<u32>>> = vec![None; body.block_count() as usize];
    let mut enclosing = rustc_hash::FxHashMap::default();
    for &block in flow.reverse_postorder() {
        let mut region = regions[block as usize].flatten();
        for index in body.block(block).filter(|&index| body.instruction(index).op == Op::Leave) {
            for &operand in body.operands(index) {
                match region.filter(|&enter| operand == Operand::Result(enter)) {
                    Some(enter) => region = enclosing[&enter],
                    None => return fault(index, "`leave` must name the innermost open exception regions, in order"),
                }
            }
        }
        let last = body.block(block).end - 1;
        let mut next = region;
        match body.instruction(last).op {
            Op::Return if region.is_some() => return fault(last, "`leave` each exception region before returning"),
            Op::Enter => {
                enclosing.insert(last, region);
                next = Some(last);
            }
            _ => {}
        }
        for (successor, entered) in body.successors(block).zip([next, region]) {
            if *regions[successor as usize].get_or_insert(entered) != entered {
                return fault(last, "this jumps to a block that is also reached in a different exception region");
            }
        }
    }
    Ok(())
}
