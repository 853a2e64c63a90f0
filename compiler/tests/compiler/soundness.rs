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
    let (mut returned, mut threw) = (0, 0);
    for seed in seeds(150) {
        let (text, mut random) = (programs::generate(seed), fastrand::Rng::with_seed(seed));
        let project = Project::new(&text);
        for function in 0..programs::FUNCTIONS {
            let [(first, xs), (second, ys)] = [(); 2].map(|()| *random.choice(ARGUMENTS).unwrap());
            let signature = format!("f{function}({first}, {second}, Int64)");
            let result =
                project.try_compile(&signature).unwrap_or_else(|error| panic!("seed {seed}: {signature}: {error}"));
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
}
