//! Inference ends on recursion that grows, and what is too large is refused.

use std::sync::atomic::AtomicBool;

use inferry_compiler::{Error, Goal, Job, Limits, Statistics};

use crate::project::Project;

/// A ring of methods, each of which passes `grown` to the next until `%stop` says otherwise.
fn ring(length: usize, parameter: &str, clause: &str, grown: &str) -> Project {
    let method = |at: usize| {
        let next = (at + 1) % length;
        format!(
            "@inline function f{at}({parameter}, %stop) {clause}\n branch %stop, done, more\n\
             done:\n return 1\n more:\n return f{next}({grown}, %stop)\n end\n"
        )
    };
    let types = "struct Left{T}; inner::T end\n Left(%x::T) where T = new Left{T}(%x)\n";
    Project::new(&(0..length).map(method).fold(format!("{types} start(%stop) = f0(1, %stop)\n"), |all, it| all + &it))
}

#[test]
fn growth_through_one_two_or_three_methods_ends() {
    let growths = [
        ("%x", "", "(%x,)", "f0(Int64, Bool)"),
        ("%x", "", "(%x, %x)", "f0(Int64, Bool)"),
        ("%x", "", "Left(%x)", "f0(Int64, Bool)"),
        ("%x", "", "ifelse(%stop, Left(%x), (%x,))", "f0(Int64, Bool)"),
        ("%x", "", "(%x..., 1)", "f0(Tuple{}, Bool)"),
        ("%x", "", "Left{%x}", "f0(Type{Int64}, Bool)"),
        ("::Val{K}", "where K", "Val(K + 3)", "f0(Val{0}, Bool)"),
        ("::Val{K}", "where K", "Val(K - 1)", "f0(Val{0}, Bool)"),
        ("::Val{K}", "where K", "Val(K * 1.5)", "f0(Val{1.0}, Bool)"),
        ("::Val{K}", "where K", "Val((K, K))", "f0(Val{:a}, Bool)"),
        ("%x", "", "%x + 1", "start(Bool)"),
        ("%x", "", "(%x, 1)", "start(Bool)"),
    ];
    for (parameter, clause, grown, entry) in growths {
        for length in 1..=3 {
            let project = ring(length, parameter, clause, grown);
            let result = project.compile(entry);
            assert_eq!(project.return_type(entry), "Int64", "{grown} through {length}");
            assert!(result.statistics.inferred < 5_000, "{grown} through {length}: {}", result.statistics.inferred);
        }
    }
}

#[test]
fn a_loop_that_nests_a_type_ends() {
    let project = Project::new(
        "function nest(%more)\n $x = :end\n again:\n $x = (1, $x)\n branch %more, again, done\n done:\n return $x\n end",
    );
    assert_eq!(project.return_type("nest(Bool)"), "Tuple{Int64, Union{Symbol, Tuple{Int64, Any}}}");
}

#[test]
fn a_chain_of_thousands_of_calls_does_not_overflow_the_stack() {
    let chain: String = (0..20_000).map(|at| format!("f{at}(%x) = f{}(%x) + 1\n", at + 1)).collect();
    assert_eq!(Project::new(&(chain + "f20000(%x) = %x")).return_type("f0(Int64)"), "Int64");
}

#[test]
fn a_cycle_of_transparent_calls_is_an_error_that_lists_them() {
    let project =
        Project::new("entry(%x) = ping(%x)\n@transparent ping(%x) = pong(%x)\n@transparent pong(%x) = ping(%x)\n");
    let Err(Error::TransparentCycle { calls }) = project.try_compile("entry(Int64)") else {
        panic!("no cycle was found")
    };
    let lines: Vec<_> = calls.iter().map(|call| project.world.locate(project.universe(), *call).line).collect();
    assert_eq!(lines, [3, 2, 1]);
}

#[test]
fn a_refused_or_cancelled_compile_leaves_nothing_wrong_behind() {
    let text = "f(%x) = (%x ^ 3) / mod(%x, 2.5)";
    let project = Project::new(text);
    let instance = project.instance("f(Int64)").unwrap();
    let attempt = |job: Job| project.compiler.compile(&job, &instance, Goal::Code, &mut Statistics::default()).err();
    let cancelled = &AtomicBool::new(true);
    assert_eq!(project.job(|job| attempt(Job { cancelled, ..job })), Some(Error::Cancelled));
    let refusal = |limits| Project::limited(text, limits).try_compile("f(Int64)").err().unwrap();
    assert_eq!(refusal(Limits { steps: 30, ..Limits::default() }), Error::TooMuchWork { limit: 30 });
    assert_eq!(refusal(Limits { bytes: 2000, ..Limits::default() }), Error::TooMuchMemory { limit: 2000 });
    assert!(matches!(refusal(Limits { instructions: 3, ..Limits::default() }), Error::TooLarge { limit: 3, .. }));
    assert_eq!(project.listing("f(Int64)"), Project::new(text).listing("f(Int64)"));
}
