//! Compiled code does what its source does. The interpreter also checks each value against its instruction's type.

use inferry_ir::{Flags, Outcome};

use crate::{programs, project::Project};

/// Each argument type, with some of its values.
const ARGUMENTS: &[(&str, &[&str])] = &[
    ("Int64", &["0", "7"]),
    ("Float64", &["1.5"]),
    ("Union{Int64, Nothing}", &["2", "nothing"]),
    ("Any", &["3", "(1, 2.0)", "true"]),
];

pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("INFERRY_TEST_PROGRAMS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn random_programs_keep_their_results_and_exceptions() {
    check_programs(&[]);
}

#[test]
fn rules_that_keep_values_keep_the_results() {
    let applied = check_programs(&[
        "(%a::Int64) + (%b::Int64) => sub_int(%a, neg_int(%b))",
        "(%a::Int64) - 1 => add_int(-1, %a)",
        "ifelse(%c::Bool, %a, %a) => %a",
        "peel(%x::Number) => %x",
        "score(%x::Float64) => 2.5",
        "!(isa(%x, Number)) => isa(%x, Number) === false",
        "slt_int(0, add_int(-1, %a)) => not_int(sle_int(add_int(%a, -1), 0))",
    ]);
    assert!(applied > 1000, "{applied}");
}

/// Returns how often a rule was applied.
fn check_programs(rules: &[&str]) -> u64 {
    let (mut returned, mut threw, mut applied) = (0, 0, 0);
    for seed in seeds(150) {
        let (text, mut random) = (programs::generate(seed), fastrand::Rng::with_seed(seed));
        let project = Project::new(&text).with_rules(rules);
        for function in 0..programs::FUNCTIONS {
            let [(first, xs), (second, ys)] = [(); 2].map(|()| *random.choice(ARGUMENTS).unwrap());
            let signature = format!("f{function}({first}, {second}, Int64)");
            let result =
                project.try_compile(&signature).unwrap_or_else(|error| panic!("seed {seed}: {signature}: {error}"));
            applied += result.statistics.rules_applied;
            for (x, y) in xs.iter().flat_map(|x| ys.iter().map(move |y| (x, y))) {
                let call = [&format!("f{function}"), *x, *y, "3"].map(|it| project.term(it));
                let [source, compiled] = project.run(&result, &call);
                let is_typed = match source {
                    Outcome::Returned(value) => {
                        returned += 1;
                        project.universe().isa(value, result.compiled.return_type)
                    }
                    Outcome::Threw(_) => {
                        threw += 1;
                        !result.compiled.effects.contains(Flags::NOTHROW)
                    }
                    Outcome::Unknown => continue,
                };
                let listing = || project.listing(&signature);
                assert!(
                    is_typed && source == compiled,
                    "seed {seed}, ({x}, {y}): {source:?}, {compiled:?}\n{text}\n{}",
                    listing()
                );
            }
        }
    }
    assert!(returned > 500 && threw > 100, "{returned} runs returned and {threw} threw");
    applied
}
