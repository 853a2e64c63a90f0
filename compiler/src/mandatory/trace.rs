//! From a call to the function that it calls, through closures, conversions and boxes.

use inferry_ir::{Nodes, Op, Operand};
use smallvec::SmallVec;

use super::boxes::{Contents, Family};
use crate::Watched;

/// A callee that is further away than this is taken to be unknown, so that tracing takes bounded time.
const LONGEST_TRAIL: usize = 4096;

/// What a call comes down to.
pub struct Target {
    /// A `FunctionRef`, a constant, or whatever else tracing ended at.
    pub function: Operand,
    /// The call's own, then the captures of each closure.
    pub arguments: SmallVec<Operand, 8>,
    /// The `PartialApply`s and `ThinToThick`s on the way, the one that is called first.
    pub closures: SmallVec<u32, 2>,
}

/// What tracing met on the way.
#[derive(Default)]
pub(super) struct Trail {
    /// The boxes that it saw through.
    pub opened: SmallVec<u32, 2>,
    /// The box or call at which it ended. It may get further when that has changed.
    pub blocker: Option<u32>,
}

/// The function that a call calls, or that a closure is made of.
pub(super) fn callee_of(editor: &mut Watched, id: u32) -> Operand {
    let position = usize::from(editor.instruction(id).op == Op::Invoke);
    editor.operands(id)[position]
}

/// The value under any conversions.
pub(super) fn unconverted(nodes: &Nodes, mut value: Operand) -> Operand {
    for _ in 0..LONGEST_TRAIL {
        let Some((id, Op::Pi | Op::View)) = nodes.definition(value) else { break };
        value = nodes.peek_operands(id).next().unwrap_or(value);
    }
    value
}

/// Loads from a box that is seen through are replaced on the way by what was stored. `is_closed` tells of boxes that
/// need not be tried.
pub(super) fn trace(editor: &mut Watched, call: u32, is_closed: impl Fn(u32) -> bool) -> (Target, Trail) {
    let mut trail = Trail::default();
    let first_argument = 1 + usize::from(editor.instruction(call).op == Op::Invoke);
    let arguments = SmallVec::from(&editor.operands(call)[first_argument..]);
    let mut target = Target { function: callee_of(editor, call), arguments, closures: SmallVec::new() };
    for _ in 0..LONGEST_TRAIL {
        target.function = unconverted(editor, target.function);
        match editor.definition(target.function) {
            Some((closure, Op::PartialApply | Op::ThinToThick)) => {
                let operands = editor.operands(closure);
                target.function = operands[0];
                target.arguments.extend(&operands[1..]);
                target.closures.push(closure);
            }
            Some((load, Op::LoadBox)) => {
                let address = editor.operands(load)[0];
                let Some((object, Op::AllocBox)) = editor.definition(unconverted(editor, address)) else { break };
                if !is_closed(object)
                    && let Some(family) = Family::of(editor, object)
                    && let Some(contents) = Contents::of(editor, family)
                {
                    contents.forward(editor);
                }
                if editor.is_live(load) {
                    return (target, Trail { blocker: Some(object), ..trail });
                }
                trail.opened.push(object);
                target.function = editor.resolve(target.function);
            }
            Some((other, Op::Call | Op::Invoke)) => return (target, Trail { blocker: Some(other), ..trail }),
            _ => break,
        }
    }
    (target, trail)
}
