//! What is reused across worlds, and what is not.

use fastrand::Rng;

use crate::{edits, project::Project, soundness::seeds};

const BILLING: &str =
    "const LIMIT = 10\nrate() = 2\n@noinline charge(%x) = %x * rate()\nbill(%x) = min(charge(%x), LIMIT)\n";

#[test]
fn a_redefinition_reaches_every_caller_and_leaves_the_old_world_alone() {
    let old = Project::new(BILLING);
    let before = old.listing("bill(Int64)");
    assert_eq!(old.with("rate() = 0.5").return_type("bill(Int64)"), "Float64");
    assert_eq!(old.with("const LIMIT = 2.5").return_type("bill(Int64)"), "Float64");
    assert_eq!(old.with("delete rate()").return_type("bill(Int64)"), "Union{}");
    assert_eq!(old.with("charge(::Int64) = 0x01").return_type("charge(Int64)"), "UInt8");
    assert_eq!(old.listing("bill(Int64)"), before);
}

#[test]
fn an_unrelated_change_infers_nothing_again() {
    let old = Project::new(BILLING);
    let reads = old.compiler.reads(&old.compile("bill(Int64)").compiled);
    for (change, holds) in
        [("other(%x) = %x\ncharge(::Symbol) = 0", true), (&format!("\n\n{BILLING}"), true), ("rate() = 3", false)]
    {
        let new = old.with(change);
        let wanted = new.instance("bill(Int64)").unwrap();
        assert_eq!(new.compile("bill(Int64)").statistics.inferred == 0, holds, "{change}");
        assert_eq!(new.job(|job| new.compiler.holds(&job, &wanted, &reads)).unwrap().is_some(), holds, "{change}");
    }
}

#[test]
fn a_failed_lookup_is_a_read_too() {
    let old = Project::new("handle(::Int64) = 1\nroute(%x) = handle(%x)");
    assert_eq!(old.return_type("route(Symbol)"), "Union{}");
    assert_eq!(old.with("handle(::Any) = 1.5").return_type("route(Symbol)"), "Float64");
}

/// How many instances the edit makes `signature` infer. The result is that of an empty cache.
fn inferred_after(program: &str, edit: &str, signature: &str) -> u64 {
    let old = Project::new(program);
    old.compile(signature);
    let new = old.with(edit);
    let inferred = new.compile(signature).statistics.inferred;
    assert_eq!(new.listing(signature), new.blank().listing(signature), "{edit}");
    inferred
}

#[test]
fn callers_are_not_inferred_again_while_a_callee_gives_the_same() {
    let program = "leaf(%x) = %x + 1\nmiddle(%x) = leaf(%x)\nupper(%x) = isa(middle(%x), Real)\ntop(%x) = upper(%x)";
    assert_eq!(inferred_after(program, "leaf(%x) = %x + 2", "top(Int64)"), 1);
    assert_eq!(inferred_after(program, "deeper(%x) = %x + 1\nleaf(%x) = deeper(%x + 1)", "top(Int64)"), 2);
    assert_eq!(inferred_after(program, "leaf(%x) = 2.5", "top(Int64)"), 3);
}

#[test]
fn a_cycle_is_carried_over_whole() {
    let program = "
        leaf(%x) = %x + 1
        function even(%n)
            branch %n > 0, more, done
        more:
            return odd(%n - 1)
        done:
            return leaf(%n)
        end
        odd(%n) = even(leaf(%n))
        top(%n) = even(%n)";
    assert_eq!(inferred_after(program, "leaf(%x) = %x + 2", "top(Int64)"), 1);
}

#[test]
fn an_edit_that_closes_a_long_cycle_costs_no_more_than_two_compiles() {
    let chain: String = (0..2000).map(|index| format!("@noinline s{index}(%x) = s{}(%x)\n", index + 1)).collect();
    assert!(inferred_after(&(chain + "@noinline s2000(%x) = %x"), "@noinline s2000(%x) = s0(%x)", "s0(Int64)") <= 2002);
}

#[test]
fn an_edit_of_one_leaf_among_10_000_methods_infers_at_most_its_callers() {
    // A tree in which each method has ten callees, so the leaf has four transitive callers.
    let method = |index: usize| match 10 * index + 1 {
        10_000.. => format!("m{index}(%x) = add_int(%x, {index})\n"),
        first => {
            let calls: Vec<_> = (first..10_000.min(first + 10)).map(|callee| format!("m{callee}(%x)")).collect();
            format!("@noinline m{index}(%x) = ({})\n", calls.join(", "))
        }
    };
    let program: String = (0..10_000).map(method).collect();
    assert_eq!(inferred_after(&program, "m5000(%x) = add_int(%x, 1)", "m0(Int64)"), 1);
    assert_eq!(inferred_after(&program, "m5000(%x) = 2.5", "m0(Int64)"), 5);
}

#[test]
fn random_edits_on_random_branches_give_what_an_empty_cache_gives() {
    let mut carried_over = 0;
    for seed in seeds(40) {
        let random = &mut Rng::with_seed(seed);
        let mut branches = vec![vec![Project::new(&edits::program(random))]];
        for step in 0..20 {
            let mut path = branches[random.usize(..branches.len())].clone();
            path.push(path[path.len() - 1].with(&edits::edit(random)));
            for signature in [(); 4].map(|()| edits::signature(random)) {
                let (project, case) = (&path[path.len() - 1], format!("seed {seed}, step {step}: {signature}"));
                let Ok(result) = project.try_compile(&signature) else { continue };
                carried_over += result.statistics.carried_over;
                let (blank, reads) = (project.blank(), project.compiler.reads(&result.compiled));
                assert_eq!(project.listing(&signature), blank.listing(&signature), "{case}");
                assert_eq!(reads, blank.compiler.reads(&blank.compile(&signature).compiled), "{case}");

                let (universe, wanted) = (project.universe(), &result.instance);
                let first_age = |it: &Project| {
                    let method = it.world.method(wanted.method.head.key)?;
                    let holds = it.job(|job| it.compiler.holds(&job, wanted, &reads)).unwrap();
                    holds.filter(|_| method.digest(universe) == wanted.method.digest(universe))
                };
                let oldest = path.iter().rev().take_while(|it| first_age(it).is_some()).last().unwrap().world.age();
                assert_eq!(
                    project.compiler.first_age(&project.world, wanted, result.compiled.handle()),
                    oldest,
                    "{case}"
                );
                assert_eq!(first_age(project), Some(oldest), "{case}");
            }
            branches.push(path);
        }
    }
    assert!(carried_over > 200, "{carried_over}");
}

#[test]
fn a_long_chain_of_worlds_is_searched_and_dropped() {
    let mut project = Project::new(BILLING);
    project = (0..20_000).fold(project, |project, index| project.with(&format!("rate() = {}", 2 + index / 15_000)));
    let result = project.compile("bill(Int64)");
    assert_eq!(project.compiler.first_age(&project.world, &result.instance, result.compiled.handle()), 15_003);
}
