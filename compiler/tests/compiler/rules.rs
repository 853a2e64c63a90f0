//! Rewrite rules: what they change, what they leave alone, and how they fail.

use inferry_compiler::Error;

use crate::project::Project;

const FUSE: &str = "add_float(mul_float(%a, %b), %c) => muladd_float(%a, %b, %c)";

#[test]
fn a_rule_matches_as_written_and_across_inlined_calls() {
    let plain = Project::new("f(%a, %b) = (%a * %b) + %a\nsquare(%x) = %x * %x\ng(%x) = square(%x) + 1.0");
    for rule in [FUSE, "((%a::Float64) * %b) + %c => muladd_float(%a, %b, %c)"] {
        let project = plain.with_rules(&[rule]);
        let text = project.listing("f(Float64, Float64)");
        assert!(text.contains("muladd_float(%arg1, %arg2, %arg1)") && !text.contains(" mul_float"), "{text}");
        assert_eq!(project.listing("f(Int64, Int64)"), plain.listing("f(Int64, Int64)"));
        assert_eq!(project.listing("f(Float64, Float64)"), project.blank().listing("f(Float64, Float64)"));
    }
    assert!(plain.with_rules(&[FUSE]).listing("g(Float64)").contains("muladd_float(%arg1, %arg1, 1.0)"));
    assert!(!plain.listing("g(Float64)").contains("muladd"));
}

#[test]
fn callers_see_the_type_that_a_rule_gives() {
    let text = "size(%x) = %x\ninner(%x) = size(%x)\n@noinline apart(%x) = size(%x) * %x
        f(%x) = inner(%x) + 1\ng(%x) = apart(%x) + 1\nconstant() = inner(3) + 1";
    let project = Project::new(text).with_rules(&["size(%x::Int64) => 0.5"]);
    assert_eq!(project.return_type("f(Int64)"), "Float64");
    assert!(project.listing("constant()").contains("return 1.5"));
    // A call that stays may run either the callee's own code or the rewritten one.
    assert_eq!(project.return_type("g(Int64)"), "Union{Float64, Int64}");

    let across = Project::new("f(%x) = (%x * %x) + 1").with_rules(&["add_int(mul_int(%a, %a), %b) => 0.5"]);
    assert!(matches!(across.try_compile("f(Int64)").err(), Some(Error::RuleChangesType { .. })));
}

#[test]
fn no_effect_is_dropped_repeated_or_moved() {
    let text = "mutable struct Cell; n::Int64 end
        @noinline bump(%c) = setfield!(%c, :n, %c.n + 1)
        @noinline twice(%x) = %x + %x
        dropped(%c) = twice(bump(%c))
        function moved(%c); %n = %c.n; bump(%c); return twice(%n); end
        function differ(%c); return bump(%c) - bump(%c); end";
    let plain = Project::new(text);
    for (signature, rule, bumps) in [
        ("dropped(Cell)", "twice(%x) => 0", 1),
        ("dropped(Cell)", "twice(%x) => %x + %x", 1),
        ("dropped(Cell)", "bump(%c) => 1", 1),
        ("dropped(Cell)", "twice(bump(%c)) => bump(%c) + bump(%c)", 1),
        ("differ(Cell)", "%x - %x => 0", 2),
    ] {
        let text = plain.with_rules(&[rule]).listing(signature);
        assert_eq!(text.matches("invoke bump").count(), bumps, "{rule}: {text}");
        assert_eq!(text.contains("may have an effect"), rule.contains("bump"), "{rule}: {text}");
    }
    assert!(plain.with_rules(&["%x - %x => 0"]).listing("differ(Cell)").contains("sub_int"));
    let text = plain.with_rules(&["twice(%c.n) => getfield(%c, :n) * 2"]).listing("moved(Cell)");
    assert!(text.contains("invoke twice"), "{text}");
}

#[test]
fn a_template_is_not_rewritten_into_a_call_of_itself() {
    let project = Project::new("fused(%a, %b, %c) = (%a * %b) + %c\nf(%x) = (%x * %x) + %x\n@noinline g(%x) = %x");
    let project = project.with_rules(&["(%a * %b) + %c => g(fused(%a, %b, %c))"]);
    let result = project.compile("f(Int64)");
    let [source, compiled] = project.run(&result, &["f", "3"].map(|it| project.term(it)));
    assert!(source == compiled && project.listing("f(Int64)").contains("invoke g"));
}

#[test]
fn rules_that_loop_are_named() {
    let plain = Project::new("f(%a, %b) = abs(%a) * %b");
    let innocent = "abs(%x) => neg_int(%x)";
    for looping in [
        &["mul_int(%a, %b) => mul_int(%b, %a)"][..],
        &["neg_int(%a) => not_int(%a)", "not_int(%a) => neg_int(%a)"],
        &["neg_int(%a) => add_int(neg_int(%a), neg_int(%a))"],
    ] {
        let project = plain.with_rules(&[&[innocent], looping].concat());
        let Some(Error::RulesLoop { rules, .. }) = project.try_compile("f(Int64, Int64)").err() else {
            panic!("{looping:?}")
        };
        assert_eq!(rules, looping);
    }
}
