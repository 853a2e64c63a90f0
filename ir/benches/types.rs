//! Prints the mean time of subtyping and intersection beside Julia's, on the pairs that the tests use.

#[path = "../tests/types/oracle.rs"]
mod oracle;

use std::{hint::black_box, time::Instant};

use inferry_ir::Term;

use crate::oracle::ORACLE;

/// Each hundred pairs count with the best of three runs, here and in Julia, which leaves out interruptions.
fn nanoseconds<R>(pairs: &[(Term, Term)], query: impl Fn(Term, Term) -> R) -> u128 {
    let time = |batch: &[(Term, Term)]| {
        let start = Instant::now();
        batch.iter().for_each(|&(a, b)| _ = black_box(query(a, b)));
        start.elapsed().as_nanos()
    };
    let total: u128 = pairs.chunks(100).filter_map(|batch| (0..3).map(|_| time(batch)).min()).sum();
    total / pairs.len().max(1) as u128
}

fn main() {
    let u = &ORACLE.universe;
    println!("{:10} {:>9} {:>7} {:>10} {:>7} {:>9}", "pairs", "subtype", "Julia", "intersect", "Julia", "disjoint");
    for fact in ORACLE.facts("nanoseconds") {
        let drawn = ORACLE.facts("subtype").iter().filter(|pair| pair[3] == fact[0]);
        let pairs: Vec<_> = drawn.map(|pair| (pair[0], pair[1])).collect();
        let disjoint: Vec<_> = pairs.iter().copied().filter(|&(a, b)| !u.may_intersect(a, b)).collect();
        println!(
            "{:10} {:9} {:7} {:10} {:7} {:9}",
            u.as_symbol(fact[0]).unwrap_or_default(),
            nanoseconds(&pairs, |a, b| u.is_subtype(a, b)),
            u.as_int(fact[1]).unwrap_or_default(),
            nanoseconds(&pairs, |a, b| u.intersect(a, b)),
            u.as_int(fact[2]).unwrap_or_default(),
            nanoseconds(&disjoint, |a, b| u.may_intersect(a, b)),
        );
    }
}
