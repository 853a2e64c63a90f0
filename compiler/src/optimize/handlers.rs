//! Keeps in memory the objects that a handler may look at.
//!
//! Julia enters a handler by `longjmp`, and LLVM sees no edge from the throwing call to the handler. If an object has
//! not escaped, LLVM keeps its fields in registers, and the handler finds them as they were when the region was entered.
//! An `Upsilon` is a volatile store, so passing a value to one makes all that it refers to escape.

use inferry_ir::{Body, Editor, Flags, Flow, Instruction, Op, Operand, Origin, Term, TypeName, Universe};
use rustc_hash::FxHashMap;

/// Passes each value that is live on entry to a handler, and may refer to an object made here, through an `Upsilon` and
/// a `PhiC`. Uses keep the original value. The `PhiC` has no flags, so that a tool's passes do not remove it as unused.
pub(super) fn pin_live_objects(universe: &Universe, body: Body) -> Body {
    if !body.instructions().iter().any(|it| it.op == Op::Enter) {
        return body;
    }
    let live = live_at_handlers(universe, &body);
    if live.is_empty() {
        return body;
    }
    let mut editor = Editor::load(&body);
    for (enter, value) in live {
        let Instruction { origin, .. } = *body.instruction(enter);
        let (ty, value) = (body.instruction(value).ty, Editor::loaded(Operand::Result(value)));
        let Operand::Result(enter) = Editor::loaded(Operand::Result(enter)) else { continue };
        let handler = editor.targets(enter).nth(1).expect("a region has a handler");
        let upsilon = editor.insert(enter, Instruction { op: Op::Upsilon, flags: Flags::TOTAL, ty, origin }, [value]);
        let phi = Instruction { ty, ..Instruction::new(Op::PhiC, Origin::default()) };
        editor.insert(editor.after_phis(handler), phi, [Operand::Result(upsilon)]);
    }
    let blocks = editor.prune();
    editor.finish(&blocks)
}

/// Pairs of an `Enter` and a value to pin that is live on entry to its handler, in order.
fn live_at_handlers(universe: &Universe, body: &Body) -> Vec<(u32, u32)> {
    let (mut enters, mut uses) = (FxHashMap::default(), Vec::new());
    for block in 0..body.block_count() {
        for index in body.block(block) {
            let (op, mut user) = (body.instruction(index).op, block);
            if op == Op::Enter {
                enters.extend(body.successors(block).nth(1).map(|handler| (handler, index)));
            }
            for &operand in body.operands(index) {
                match operand {
                    Operand::Block(predecessor) if op == Op::Phi => user = predecessor,
                    Operand::Result(value) if may_refer_to_local(universe, body, value) => uses.push((value, user)),
                    _ => {}
                }
            }
        }
    }
    uses.sort_unstable();
    let (flow, mut live) = (Flow::of(body), Vec::new());
    // For each block, the last value that was found to be live on entry to it.
    let mut visited = vec![None; body.block_count() as usize];
    for (value, user) in uses {
        let (home, mut pending) = (body.block_of(value), vec![user]);
        while let Some(block) = pending.pop() {
            if block != home && visited[block as usize].replace(value) != Some(value) {
                live.extend(enters.get(&block).map(|&enter| (enter, value)));
                pending.extend(flow.predecessors(block));
            }
        }
    }
    live.sort_unstable();
    live
}

/// What a callee returned, a global held or a handler received has escaped already.
fn may_refer_to_local(universe: &Universe, body: &Body, value: u32) -> bool {
    let Instruction { op, ty, .. } = *body.instruction(value);
    let is_token = || matches!(body.operands(value)[0], Operand::Constant(head) if universe.as_symbol(head) == Some("gc_preserve_begin"));
    match op {
        Op::Call | Op::New | Op::SplatNew | Op::Phi | Op::Pi => may_hold_address(universe, ty),
        Op::Opaque => !is_token() && may_hold_address(universe, ty),
        _ => false,
    }
}

fn may_hold_address(universe: &Universe, ty: Term) -> bool {
    universe.members(&ty).iter().any(|&member| {
        let inside = |fields: &[Term]| fields.iter().any(|&it| inferry_ir::recurse(|| may_hold_address(universe, it)));
        match member {
            Term::SYMBOL | Term::STRING => false,
            _ if !universe.is_bits(member) || universe.name_of(member) == Some(TypeName::PTR) => true,
            _ => universe.field_types(member).is_some_and(inside),
        }
    })
}
