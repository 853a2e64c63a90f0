//! Runs the functions of `programs.ir`.

use std::sync::Arc;

use inferry_ir::{
    Code, Dispatch, Evaluation, Host, Meaning, Method, Node, Outcome, PRELUDE, Scope, Term, interpret, interpret_code,
    parse_term,
};

use crate::world::World;

const STEPS: u32 = 100_000;

struct Programs {
    world: World,
    methods: Vec<Arc<Method>>,
}

impl Host for &Programs {
    fn resolve(&mut self, global: Term) -> Meaning {
        let Node::Global { name, .. } = self.world.universe[global] else { panic!("not a global") };
        self.world.resolve(Term::MAIN, name)
    }

    fn dispatch(&mut self, call: Term, as_if: Option<Term>) -> Dispatch {
        let u = &self.world.universe;
        let applicable = self.methods.iter().filter(|method| u.is_subtype(as_if.unwrap_or(call), method.signature(u)));
        let best = applicable.reduce(|a, b| if u.is_subtype(b.signature(u), a.signature(u)) { b } else { a });
        best.map_or(Dispatch::NoMethod, |method| Dispatch::Method {
            method: Arc::clone(method),
            static_parameters: u.match_signature(call, method.signature(u)).unwrap().into(),
        })
    }

    fn foreign(&mut self, _: Term, _: &[Term]) -> Evaluation {
        panic!("these programs make no foreign call that a client answers")
    }
}

/// Each case is a function with its arguments, and a value, `throws Name` or `unknown`.
fn check(cases: &[(&str, &str)]) {
    let mut world = World::root();
    let mut methods = world.add(PRELUDE).methods;
    methods.extend(world.add(include_str!("programs.ir")).methods);
    let programs = &Programs { world, methods };
    let (u, mut host) = (&programs.world.universe, programs);
    let term = |text: &str| parse_term(u, &programs.world, text).unwrap_or_else(|error| panic!("{error}"));
    for &(text, expected) in cases {
        let call = u.as_fields(term(&format!("({text},)"))).unwrap();
        let expected = match expected.strip_prefix("throws ") {
            Some(name) => Outcome::Threw(u.symbol(name)),
            None if expected == "unknown" => Outcome::Unknown,
            None => Outcome::Returned(term(expected)),
        };
        assert_eq!(interpret(u, &mut host, call, STEPS), expected.into(), "{text}");

        let types: Vec<Term> = call.iter().map(|&value| u.dispatch_type_of(value)).collect();
        let Dispatch::Method { method, static_parameters } = host.dispatch(u.tuple_type(&types), None) else {
            panic!("no method for {text}")
        };
        let code =
            Code { head: &method.head, body: &method.source(u).unwrap().body, static_parameters: &static_parameters };
        assert_eq!(interpret_code(u, &mut host, code, call, STEPS), expected, "{text}");
    }
}

#[test]
fn calls_dispatch_and_splat() {
    check(&[
        ("Base.promote_type, Int8, Float32", "Float32"),
        ("kind, 1", ":int"),
        ("general, 1", ":real"),
        ("general, :a", "throws TypeError"),
        ("forever, :a", "throws MethodError"),
        ("splat, 3", "(:go, 3, 2, 1)"),
    ]);
}

#[test]
fn phis_are_parallel_and_slots_may_be_undefined() {
    check(&[
        ("swap, 3", "(:b, :a)"),
        ("swap, 4", "(:a, :b)"),
        ("maybe, true", "1"),
        ("maybe, false", "throws UndefVarError"),
        ("maybe, 1", "throws TypeError"),
    ]);
}

#[test]
fn handlers_catch_only_inside_their_regions() {
    check(&[
        ("progress, 0, 1", "0"),
        ("progress, 1, 0", "1"),
        ("progress, 1, 1", "2"),
        ("after_leaving", "throws DivideError"),
        ("catching, :oops", ":oops"),
    ]);
}

#[test]
fn fresh_objects_change_but_never_escape() {
    check(&[
        ("cell, 5", "(5, true, false)"),
        ("escape", "unknown"),
        ("fresh", "unknown"),
        ("element, Ints, 2, 1", "7"),
        ("element, Ints, 2, 2", "unknown"),
        ("element, Anys, 2, 2", "throws UndefRefError"),
        ("element, Ints, 2, 3", "throws BoundsError"),
    ]);
}

#[test]
fn only_what_every_process_agrees_on_is_read() {
    check(&[
        ("byte, \"abc\", 2", "0x62"),
        ("byte, \"abc\", 9", "unknown"),
        ("identify, 1", "unknown"),
        ("size, Tuple{Int8, Int64}", "0x00000010"),
        ("address, Int64", "unknown"),
        ("has_flag, Int64, 0x0008", "true"),
        ("has_flag, String, 0x0008", "false"),
        ("has_flag, Int64, 0x0400", "unknown"),
        ("bound, Tuple{T, T} where T <: Real", "Real"),
    ]);
}

#[test]
fn strings_are_built_and_compared_through_pointers() {
    check(&[
        (r#"join, "ab", "c", 3"#, r#"("abc", :abc)"#),
        (r#"join, "ab", "c", 2"#, "unknown"),
        (r#"join, "ab", "c", 4"#, "unknown"),
        (r#"overwrite, "ab", "c""#, "unknown"),
        (r#"precedes, "ab", "ac""#, "true"),
        (r#"precedes, "ab", "ab""#, "false"),
        (r#"compare, "ab", "ac""#, "unknown"),
    ]);
}

#[test]
fn budgets_end_endless_work() {
    check(&[
        ("forever, 0", "unknown"),
        ("swap, 1000000000", "unknown"),
        ("splat, -1", "unknown"),
        ("nest, 1", "unknown"),
        ("element, Ints, 1000000000000, 1", "unknown"),
    ]);
}
