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

/// The tuples of `length` choices between two types, and a union that covers them all: each member fixes the last
/// position that has the second type.
fn hard_question(u: &Universe, length: usize) -> (Term, Term) {
    let either = u.union(&[Term::INT8, Term::INT16]);
    let member = |fixed: usize| {
        let element = |at: usize| [either, Term::INT16, Term::INT8][(at.cmp(&fixed) as i8 + 1) as usize];
        u.tuple_type(&(0..length).map(element).rev().collect::<Vec<_>>())
    };
    let members: Vec<_> = (0..length).map(member).chain([u.tuple_type(&vec![Term::INT8; length])]).collect();
    (u.tuple_type(&vec![either; length]), u.union_of_distinct(&members))
}

#[test]
fn a_question_that_takes_too_long_has_no_answer() {
    let u = Universe::default();
    let (tuples, cover) = hard_question(&u, 6);
    assert_eq!(u.decide_subtype(tuples, cover), Some(true));
    let (tuples, cover) = hard_question(&u, 40);
    assert_eq!(u.decide_subtype(tuples, cover), None);
    assert_eq!(Builtin::Subtype.evaluate(&u, &[tuples, cover]), Evaluation::Unknown);
    let (left, right) = (u.data(TypeName::PTR, &[tuples]), u.data(TypeName::PTR, &[cover]));
    assert_eq!(u.decide_equal(left, right), None);
    assert_eq!(Builtin::Isa.evaluate(&u, &[u.bits(left, 0), right]), Evaluation::Unknown);
    assert!(u.may_intersect(left, right));
    assert!(u.overlap(u.tuple_type(&[left]), u.tuple_type(&[right])).unwrap().undecided);
}
