//! Questions that would overflow the stack, or never end, if they were answered naively.

use inferry_ir::{ApplyError, Builtin, Evaluation, Node, StaticParameter, Term, TypeName, Universe, Variable};

fn quantified(u: &Universe, count: usize, body: Term) -> Term {
    let variable = Variable { name: Term::T_NAME, lower: Term::BOTTOM, upper: Term::ANY };
    (0..count).fold(body, |body, _| u.quantify(variable, body))
}

fn known(values: &[Term]) -> Option<Vec<StaticParameter>> {
    Some(values.iter().copied().map(StaticParameter::Known).collect())
}

#[test]
fn deep_types_are_matched() {
    let u = Universe::default();
    for name in [TypeName::PTR, TypeName::TUPLE] {
        let nested = |core: Term| u.tuple_type(&[(0..20_000).fold(core, |inner, _| u.data(name, &[inner]))]);
        let signature = quantified(&u, 1, nested(Term::INNERMOST));
        assert_eq!(u.match_signature(nested(Term::INT64), signature), known(&[Term::INT64]));
        assert_eq!(u.is_subtype(nested(Term::INT64), nested(Term::REAL)), name == TypeName::TUPLE);
        assert!(!u.may_intersect(nested(Term::STRING), nested(Term::REAL)));
    }
}

#[test]
fn long_tuples_are_matched() {
    let u = Universe::default();
    let repeated = u.intern(Node::Vararg { element: u.intern(Node::Bound(1)), count: Some(Term::INNERMOST) });
    let signature = quantified(&u, 2, u.tuple_type(&[repeated]));
    let arguments = u.tuple_type(&vec![Term::INT64; 50_000]);
    assert_eq!(u.match_signature(arguments, signature), known(&[Term::INT64, u.int(50_000)]));
    assert_eq!(u.apply_type(signature, &[Term::INT64, u.int(1 << 40)]), Err(ApplyError::TooLong));
}

#[test]
fn the_cases_of_a_tuple_of_unions_are_not_enumerated() {
    let u = Universe::default();
    let tuple = |element: &dyn Fn(u32) -> Term, last: Term| {
        u.tuple_type(&(0..60).map(element).chain([last]).collect::<Vec<_>>())
    };
    let pointer = |ty: Term| u.data(TypeName::PTR, &[ty]);
    let optional = |ty: Term| u.union(&[Term::NOTHING_TYPE, pointer(ty)]);
    let signature = quantified(&u, 60, tuple(&|at| optional(u.intern(Node::Bound(at))), pointer(Term::INNERMOST)));
    let arguments = |last: Term| tuple(&|_| optional(Term::INT64), last);
    assert!(u.is_subtype(arguments(pointer(Term::INT64)), signature));
    assert!(!u.is_subtype(arguments(pointer(Term::BOOL)), signature));
    assert!(u.may_intersect(arguments(pointer(Term::BOOL)), signature));
}

/// The pigeonhole principle, as a union that covers all tuples of choices. Each element says whether a pigeon is in a
/// hole, and each member that one pigeon is in none, or that two share one.
fn hard_question(u: &Universe, holes: usize) -> (Term, Term) {
    let either = u.union(&[Term::INT8, Term::INT16]);
    let tuple = |fixed: &dyn Fn(usize, usize) -> bool, ty: Term| {
        let element = |at: usize| if fixed(at / holes, at % holes) { ty } else { either };
        u.tuple_type(&(0..(holes + 1) * holes).map(element).collect::<Vec<_>>())
    };
    let mut members = Vec::new();
    for first in 0..=holes {
        members.push(tuple(&|pigeon, _| pigeon == first, Term::INT8));
        for (second, shared) in (0..first).flat_map(|second| (0..holes).map(move |hole| (second, hole))) {
            members.push(tuple(&|pigeon, hole| hole == shared && [first, second].contains(&pigeon), Term::INT16));
        }
    }
    (tuple(&|_, _| false, either), u.union_of_distinct(&members))
}

#[test]
fn a_question_that_takes_too_long_has_no_answer() {
    let u = Universe::default();
    let (tuples, cover) = hard_question(&u, 2);
    assert_eq!(u.decide_subtype(tuples, cover), Some(true));
    let (tuples, cover) = hard_question(&u, 9);
    assert_eq!(u.decide_subtype(tuples, cover), None);
    assert_eq!(Builtin::Subtype.evaluate(&u, &[tuples, cover]), Evaluation::Unknown);
    let (left, right) = (u.data(TypeName::PTR, &[tuples]), u.data(TypeName::PTR, &[cover]));
    assert_eq!(u.decide_equal(left, right), None);
    assert_eq!(Builtin::Isa.evaluate(&u, &[u.bits(left, 0), right]), Evaluation::Unknown);
    assert!(u.may_intersect(left, right));
    assert!(u.overlap(u.tuple_type(&[left]), u.tuple_type(&[right])).unwrap().undecided);
}
