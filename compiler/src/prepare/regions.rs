//! Which exception region each instruction is in.

use inferry_ir::{Body, Op, Operand};

/// For each instruction, the innermost `Enter` whose region holds it. Empty if the body has no regions.
pub(super) fn enclosing(body: &Body) -> Vec<Option<u32>> {
    if !body.instructions().iter().any(|it| it.op == Op::Enter) {
        return Vec::new();
    }
    let mut enclosing = vec![None; body.instructions().len()];
    let mut visited = vec![false; body.block_count() as usize];
    let mut pending = vec![(0, None)];
    while let Some((block, mut region)) = pending.pop() {
        if std::mem::replace(&mut visited[block as usize], true) {
            continue;
        }
        for index in body.block(block) {
            enclosing[index as usize] = region;
            if body.instruction(index).op == Op::Leave
                && let Some(&Operand::Result(outermost)) = body.operands(index).last()
            {
                region = enclosing[outermost as usize];
            }
        }
        let last = body.block(block).end - 1;
        for (position, successor) in body.successors(block).enumerate() {
            let enters = body.instruction(last).op == Op::Enter && position == 0;
            pending.push((successor, if enters { Some(last) } else { region }));
        }
    }
    enclosing
}

/// For each instruction, the block that an exception there goes to. Empty if the body has no regions.
pub(super) fn handlers(body: &Body) -> Vec<Option<u32>> {
    let handler = |enter| body.successors(body.block_of(enter)).nth(1);
    enclosing(body).into_iter().map(|enter| enter.and_then(handler)).collect()
}
