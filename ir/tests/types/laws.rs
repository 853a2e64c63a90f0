//! Laws of the algebra, on the oracle's seeded types.

use inferry_ir::{Node, Term, Universe, Variable};

use crate::oracle::ORACLE;

/// Asserts a law for the two types of each fact with this label, and for the fact's third term.
fn for_all(label: &str, law: impl Fn(&Universe, Term, Term, Term) -> bool) {
    let u = &ORACLE.universe;
    assert!(ORACLE.facts(label).len() > 1000);
    for fact in ORACLE.facts(label) {
        let [a, b, c] = [0, 1, 2].map(|at| fact[at]);
        assert!(law(u, a, b, c), "{}  |  {}  |  {}", u.display(a), u.display(b), u.display(c));
    }
}

/// The same type under another handle, if it has a variable.
fn renamed(u: &Universe, ty: Term) -> Term {
    match u[ty] {
        Node::Where { variable, body } => u.quantify(Variable { name: u.symbol("X"), ..variable }, renamed(u, body)),
        _ => u.rebuild(ty, &mut |part, _| renamed(u, part)),
    }
}

#[test]
fn a_signature_equals_itself_under_other_names() {
    for_all("join", |u, a, b, _| [a, b].into_iter().all(|ty| u.types_equal(ty, renamed(u, ty))));
}

#[test]
fn subtyping_is_transitive() {
    for_all("join", |u, a, b, joined| {
        let types = [u.intersect(a, b), a, b, joined, u.union(&[a, b])];
        types.iter().all(|&low| {
            let above = || types.iter().filter(move |&&middle| u.is_subtype(low, middle));
            above().all(|&middle| types.iter().all(|&high| !u.is_subtype(middle, high) || u.is_subtype(low, high)))
        })
    });
}

#[test]
fn a_union_and_a_join_contain_both_sides() {
    for_all("intersect", |u, a, b, _| [a, b].into_iter().all(|ty| u.is_subtype(ty, u.union(&[a, b]))));
    for_all("join", |u, a, b, _| [a, b].into_iter().all(|ty| u.is_subtype(ty, u.type_join(a, b))));
}

#[test]
fn closing_undoes_opening() {
    for_all("join", |u, _, ty, _| u.open(ty).is_none_or(|(free, body)| u.types_equal(u.close(free, body), ty)));
}

#[test]
fn an_opened_body_is_a_subtype_of_its_type() {
    let wrapper = |u: &Universe, ty: Term| u.name_of(ty).map_or(ty, |name| u.wrapper(name));
    for_all("join", |u, a, _, _| u.open(wrapper(u, a)).is_none_or(|(_, body)| u.is_subtype(body, wrapper(u, a))));
}
