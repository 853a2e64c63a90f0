use inferry_ir::{Builtin, Term, TypeName, Universe};

#[test]
fn built_in_constants_name_what_they_say() {
    let u = Universe::default();
    assert_eq!(u.as_symbol(u.head(TypeName::FLOAT64).name), Some("Float64"));
    assert_eq!(u.wrapper(TypeName::FLOAT64), Term::FLOAT64);
    assert_eq!(u.wrapper(TypeName::TYPE), Term::TYPE);
    assert_eq!(u.tuple(&[]), Term::EMPTY_TUPLE);
    for &builtin in Builtin::ALL {
        let ty = u.type_of(builtin.term());
        assert_eq!(u.as_symbol(u.head(u.name_of(ty).unwrap()).name).unwrap(), format!("#{}", builtin.name()));
        assert_eq!(u.sole_instance(ty).and_then(Builtin::from_term), Some(builtin));
    }
}

#[test]
fn digests_and_union_order_do_not_depend_on_arrival_order() {
    let digest = |values: [i64; 2]| {
        let u = Universe::default();
        let members = values.map(|value| u.data(TypeName::PTR, &[u.int(value)]));
        u.digest(u.union(&members))
    };
    assert_eq!(digest([1, 2]), digest([2, 1]));
    assert_ne!(digest([1, 2]), digest([1, 3]));
}
