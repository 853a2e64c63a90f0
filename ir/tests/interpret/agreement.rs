//! Intrinsics, builtins and layouts agree with a real Julia wherever they give an answer, and mostly give one.

use std::sync::LazyLock;

use inferry_ir::{Builtin, Evaluation, Flags, Intrinsic, Storage, Term, Universe};

use crate::oracle::Oracle;

static JULIA: LazyLock<Oracle> = LazyLock::new(|| Oracle::ask("interpret/oracle.jl", &["1".to_owned()]));

fn spell(u: &Universe, terms: &[Term]) -> String {
    terms.iter().map(|&term| u.display(term).to_string()).collect::<Vec<_>>().join(", ")
}

fn assert_none(wrong: &[String]) {
    assert!(wrong.is_empty(), "{} disagree:\n{}", wrong.len(), wrong[..wrong.len().min(25)].join("\n"));
}

/// Checks each recorded call, and returns the percentage that had an answer.
fn check_calls(label: &str, evaluate: impl Fn(&str, &[Term]) -> Evaluation) -> usize {
    let (u, facts) = (&JULIA.universe, JULIA.facts(label));
    let (mut answered, mut wrong) = (0, Vec::new());
    for fact in facts {
        let (returned, result) = (fact[1] == Term::TRUE, fact[2]);
        let answer = evaluate(u.as_symbol(fact[0]).unwrap(), &fact[3..]);
        let agrees = match answer {
            Evaluation::Value(value) => {
                returned && (value == result || u.is_type(value) && u.types_equal(value, result))
            }
            Evaluation::Throws => !returned,
            Evaluation::Unknown => continue,
        };
        answered += 1;
        if !agrees {
            let ours = if let Evaluation::Value(value) = answer { spell(u, &[value]) } else { "throws".to_owned() };
            wrong.push(format!("{}: {ours}", spell(u, fact)));
        }
    }
    println!("{label}: {answered} of {} answered", facts.len());
    assert_none(&wrong);
    100 * answered / facts.len()
}

#[test]
fn intrinsics_compute_what_julia_does() {
    let evaluate =
        |name: &str, arguments: &[Term]| Intrinsic::from_name(name).unwrap().evaluate(&JULIA.universe, arguments);
    assert!(check_calls("intrinsic", evaluate) >= 85);
}

#[test]
fn intrinsics_have_the_types_and_effects_that_they_claim() {
    let u = &JULIA.universe;
    for fact in JULIA.facts("intrinsic") {
        let intrinsic = Intrinsic::from_name(u.as_symbol(fact[0]).unwrap()).unwrap();
        let types: Vec<Term> = fact[3..].iter().map(|&argument| u.dispatch_type_of(argument)).collect();
        let mut constants = vec![None; types.len()];
        *constants.last_mut().unwrap() = fact.last().copied();
        if fact[1] == Term::TRUE {
            assert_eq!(intrinsic.result_type(u, &types), u.type_of(fact[2]), "{}", spell(u, fact));
        } else {
            assert!(!intrinsic.effects(u, &types, &constants).contains(Flags::NOTHROW), "{}", spell(u, fact));
        }
    }
}

#[test]
fn builtins_compute_what_julia_does() {
    let evaluate =
        |name: &str, arguments: &[Term]| Builtin::from_name(name).unwrap().evaluate(&JULIA.universe, arguments);
    assert!(check_calls("builtin", evaluate) >= 85);
}

#[test]
fn layouts_are_julias() {
    let u = &JULIA.universe;
    for fact in JULIA.facts("bits") {
        assert_eq!(Term::bool(u.is_bits(fact[0])), fact[1], "{}", spell(u, fact));
    }
    let mut wrong = Vec::new();
    for fact in JULIA.facts("layout") {
        let layout = u.layout(fact[0]).unwrap_or_else(|| panic!("no layout for {}", spell(u, fact)));
        let last = layout.element.map_or(layout.pointers, |storage| match storage {
            Storage::Inline => 0,
            Storage::Pointer => 1,
            Storage::InlineUnion => 2,
        });
        let fields = layout.fields.iter().flat_map(|f| [f.offset, f.size, (f.storage == Storage::Pointer).into()]);
        let numbers = [layout.size, layout.alignment, layout.has_padding.into(), last].into_iter().chain(fields);
        let ours: Vec<Term> = numbers.map(|number| u.int(number.into())).collect();
        if ours != fact[1..] {
            wrong.push(format!("{}: {}", spell(u, fact), spell(u, &ours)));
        }
    }
    assert!(JULIA.facts("layout").len() > 500);
    assert_none(&wrong);
}
