//! Inferry's answers beside Julia's, on Base's signatures and on generated types.

use inferry_ir::{StaticParameter, Term, Universe};

use crate::oracle::ORACLE;

/// Checks each fact and returns the share that pass. It prints the shortest failures, with what `check` gave for them.
fn share_passing<'f>(
    what: &str,
    facts: impl IntoIterator<Item = &'f Vec<Term>>,
    check: impl Fn(&Universe, &[Term]) -> Result<(), Term>,
) -> f64 {
    let u = &ORACLE.universe;
    let mut total = 0;
    let mut failures = Vec::new();
    for fact in facts {
        total += 1;
        if let Err(ours) = check(u, fact) {
            let terms: Vec<_> = fact.iter().map(|&term| u.display(term).to_string()).collect();
            failures.push(format!("{}  ==> {}", terms.join("  |  "), u.display(ours)));
        }
    }
    assert!(total >= 500, "only {total} facts about {what}");
    let failed = failures.len();
    failures.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    failures.dedup();
    failures.truncate(12);
    println!("{what}: {failed} of {total} differ\n{}", failures.join("\n"));
    1.0 - failed as f64 / f64::from(total)
}

fn require(holds: bool, ours: Term) -> Result<(), Term> {
    holds.then_some(()).ok_or(ours)
}

/// The facts whose fourth term says that they were drawn from `source`.
fn drawn_from(label: &str, source: &str) -> impl Iterator<Item = &'static Vec<Term>> {
    let source = ORACLE.universe.symbol(source);
    ORACLE.facts(label).iter().filter(move |fact| fact[3] == source)
}

#[test]
fn subtyping_agrees() {
    let facts = ORACLE.facts("subtype");
    assert!(facts.iter().filter(|fact| fact[2] == Term::TRUE).count() * 5 >= facts.len());
    let left_out = ORACLE.facts("contradiction").len();
    println!("left out {left_out} pairs on which Julia contradicts itself");
    assert!(left_out * 1000 < facts.len());
    let agrees = |u: &Universe, fact: &[Term]| {
        let holds = u.is_subtype(fact[0], fact[1]);
        let matches = u.match_signature(fact[0], fact[1]).is_some();
        require(Term::bool(holds) == fact[2] && matches == holds, Term::bool(holds))
    };
    assert_eq!(share_passing("subtyping", facts, agrees), 1.0);
}

#[test]
fn static_parameters_agree() {
    let share = share_passing("static parameters", ORACLE.facts("parameters"), |u, fact| {
        let parameters = u.match_signature(fact[0], fact[1]).ok_or(Term::FALSE)?;
        parameters.iter().zip(&fact[2..]).try_for_each(|(&ours, &expected)| match ours {
            StaticParameter::Known(value) => require(u.types_equal(value, expected), value),
            StaticParameter::Within { always_defined, .. } => {
                require(!always_defined && is_undefined(u, expected), Term::bool(always_defined))
            }
        })
    });
    assert_eq!(share, 1.0);
}

fn is_undefined(u: &Universe, value: Term) -> bool {
    u.type_of(value) == Term::TYPEOF_VARARG
}

#[test]
fn intersection_loses_no_witness() {
    let share = share_passing("witnesses", ORACLE.facts("witness"), |u, fact| {
        [u.intersect(fact[0], fact[1]), u.intersect(fact[1], fact[0])]
            .into_iter()
            .try_for_each(|common| require(u.is_subtype(fact[2], common), common))
    });
    assert_eq!(share, 1.0);
}

#[test]
fn static_parameters_of_an_overlap_hold_for_its_calls() {
    let calls = ORACLE.facts("witness").iter().filter(|fact| fact.len() > 3);
    let share = share_passing("overlaps", calls, |u, fact| {
        let overlap = u.overlap(fact[0], fact[1]).ok_or(Term::BOTTOM)?;
        overlap.static_parameters.iter().zip(&fact[3..]).try_for_each(|(&ours, &actual)| match ours {
            StaticParameter::Known(value) => require(u.types_equal(value, actual), value),
            StaticParameter::Within { always_defined, .. } if is_undefined(u, actual) => {
                require(!always_defined, Term::TRUE)
            }
            StaticParameter::Within { lower, upper, .. } => {
                require(u.is_subtype(lower, actual) && u.is_subtype(actual, upper), u.svec(&[lower, upper]))
            }
        })
    });
    assert_eq!(share, 1.0);
}

#[test]
fn intersection_is_nearly_always_as_small() {
    for (source, least) in [("call", 0.99), ("narrowing", 0.99), ("methods", 0.97), ("generated", 0.95)] {
        let equal = share_passing(&format!("intersections ({source})"), drawn_from("intersect", source), |u, fact| {
            let common = u.intersect(fact[0], fact[1]);
            require(u.types_equal(common, fact[2]), common)
        });
        assert!(equal >= least);
    }
    let empty = ORACLE.facts("intersect").iter().filter(|fact| fact[2] == Term::BOTTOM);
    let found = share_passing("empty intersections", empty, |u, fact| {
        require(!u.may_intersect(fact[0], fact[1]), u.intersect(fact[0], fact[1]))
    });
    assert!(found >= 0.995);
}

#[test]
fn joins_agree() {
    let share = share_passing("joins", ORACLE.facts("join"), |u, fact| {
        let joined = u.type_join(fact[0], fact[1]);
        require(u.types_equal(joined, fact[2]), joined)
    });
    assert!(share >= 0.99);
}

#[test]
fn application_agrees() {
    let share = share_passing("applications", ORACLE.facts("apply"), |u, fact| {
        let applied = u.apply_type(fact[0], &[fact[1]]).unwrap_or(Term::FALSE);
        require(u.types_equal(applied, fact[2]), applied)
    });
    assert_eq!(share, 1.0);
}
