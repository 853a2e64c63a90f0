//! Dominators, against their definition, on random graphs.

use inferry_ir::{Body, Dominators, Flow, Instruction, Op, Operand, Origin};

/// The blocks that the entry reaches without passing through `avoided`.
fn reached(body: &Body, avoided: Option<u32>) -> Vec<bool> {
    let (mut seen, mut pending) = (vec![false; body.block_count() as usize], vec![0]);
    while let Some(block) = pending.pop() {
        if Some(block) != avoided && !std::mem::replace(&mut seen[block as usize], true) {
            pending.extend(body.successors(block));
        }
    }
    seen
}

#[test]
fn a_block_dominates_what_cannot_be_reached_without_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let (count, mut body) = (random.u32(2..30), Body::default());
        for _ in 0..count {
            let targets = (0..random.u32(1..3)).map(|_| Operand::Block(random.u32(1..count)));
            body.push(Instruction::new(Op::Branch, Origin::default()), targets);
        }
        let (flow, reachable) = (Flow::of(&body), reached(&body, None));
        let dominators = Dominators::of(&flow);
        let rank = |block| flow.reverse_postorder().iter().position(|&other| other == block);
        for first in 0..count {
            assert_eq!(rank(first).is_some(), reachable[first as usize]);
            assert!(body.successors(first).all(|next| flow.predecessors(next).contains(&first)));
            let without = reached(&body, Some(first));
            for second in 0..count {
                let expected = reachable[second as usize] && !without[second as usize];
                assert_eq!(dominators.dominates(first, second), expected);
                if expected && first != second {
                    assert!(rank(first) < rank(second));
                    assert!(dominators.dominates(first, dominators.immediate(second).unwrap()));
                }
            }
        }
    }
}
