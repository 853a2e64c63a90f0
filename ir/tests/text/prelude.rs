//! The prelude's functions, run by the interpreter, give what Julia's functions of the same names give.

use std::{
    io::Write,
    process::{Command, Stdio},
    sync::Arc,
};

use inferry_ir::{
    Code, Dispatch, Evaluation, Host, Meaning, Method, Node, Outcome, PRELUDE, Scope, Term, interpret_code,
};

use crate::world::World;

/// Values that may be mixed with each other. The prelude promotes before it compares, which is exact for these.
const MIXED: &[&str] = &["true", "false", "0", "-7", "3", "Int8(-128)", "Int8(5)", "2.0", "-0.5", "NaN", "4f0"];
const SIGNED: &[&str] = &["0", "-1", "7", "-3", "65", "9223372036854775807", "-9223372036854775808"];
const UNSIGNED: &[&str] = &["0x00", "0x03", "0xff"];
const EXTREME: &[&str] =
    &["0xffffffffffffffff", "Int128(-1)", "1e19", "9.223372036854776e18", "-128.0", "255.0", "Inf"];
const TYPES: &[&str] = &["Bool", "Int8", "UInt8", "Int64", "UInt64", "Int128", "UInt128", "Float32", "Float64"];
const COUNTS: &[&str] = &["0", "1", "5", "70"];

/// Functions, and the values to try for each of their arguments.
const CASES: &[(&str, &[&[&str]])] = &[
    ("+ - * / == != < <= > >= min max", &[MIXED, MIXED]),
    ("+ - * / div rem mod < <= & | xor min max", &[SIGNED, SIGNED]),
    ("+ - * / div rem mod < <= & | xor min max", &[UNSIGNED, UNSIGNED]),
    ("<< >> >>>", &[SIGNED, SIGNED]),
    ("<< >> >>>", &[UNSIGNED, &["0", "3", "-3", "65", "-65"]]),
    ("^", &[SIGNED, COUNTS]),
    ("- ~ abs iseven isodd sqrt", &[SIGNED]),
    ("- abs floor ceil trunc isnan sqrt", &[&["-2.5", "2.5f0", "NaN", "-0.0"]]),
    ("zero one iszero float identity isnothing", &[MIXED]),
    ("convert", &[TYPES, MIXED]),
    ("convert", &[TYPES, SIGNED]),
    ("convert", &[TYPES, EXTREME]),
    ("promote_type", &[TYPES, TYPES]),
    ("length first last", &[&["(1,)", "(1.5, 0x02)"]]),
    ("getindex", &[&["(1.5, 0x02)"], COUNTS]),
];

/// Prints each line's value as its type and bits, with all NaNs alike, or the name of its exception.
const ORACLE: &str = r#"
describe(x::Type) = string(x)
describe(x) = isnan(x) ? "NaN" : "$(typeof(x)) $(parse(UInt128, bitstring(x); base = 2))"
for line in readlines()
    println(try describe(eval(Meta.parse(line))) catch error; nameof(typeof(error)) end)
end"#;

struct Prelude<'w> {
    world: &'w World,
    methods: Vec<Arc<Method>>,
}

impl Host for Prelude<'_> {
    fn resolve(&mut self, global: Term) -> Meaning {
        let Node::Global { namespace, name } = self.world.universe[global] else { return Meaning::Unknown };
        self.world.resolve(namespace, name)
    }

    fn dispatch(&mut self, call: Term, _: Option<Term>) -> Dispatch {
        let universe = &self.world.universe;
        let below = |ty, method: &Method| universe.is_subtype(ty, method.signature(universe));
        let matches: Vec<_> = self.methods.iter().filter(|method| below(call, method)).collect();
        let best = matches.iter().find(|method| matches.iter().all(|other| below(method.signature(universe), other)));
        best.map_or(Dispatch::NoMethod, |&method| Dispatch::Method {
            static_parameters: universe.match_signature(call, method.signature(universe)).unwrap().into(),
            method: method.clone(),
        })
    }

    fn foreign(&mut self, _: Term, _: &[Term]) -> Evaluation {
        Evaluation::Unknown
    }
}

impl Prelude<'_> {
    /// Describes the outcome as the oracle does.
    fn run(&mut self, function: &str, arguments: &[&str]) -> String {
        let universe = &self.world.universe;
        let text = format!("f() = {function}(const {})", arguments.join(", const "));
        let method = &self.world.accept(&text).methods[0];
        let code = Code { head: &method.head, body: &method.source(universe).unwrap().body, static_parameters: &[] };
        match interpret_code(universe, self, code, &[Term::NOTHING], 10_000) {
            Outcome::Returned(value) => match (universe.display(value).to_string(), universe.as_bits(value)) {
                (_, Some((Term::FLOAT64, bits))) if f64::from_bits(bits as u64).is_nan() => "NaN".into(),
                (_, Some((Term::FLOAT32, bits))) if f32::from_bits(bits as u32).is_nan() => "NaN".into(),
                (_, Some((ty, bits))) => format!("{} {bits}", universe.display(ty)),
                (shown, None) => shown,
            },
            Outcome::Threw(name) => universe.as_symbol(name).unwrap().into(),
            // The interpreter declines arithmetic that gives a NaN, whose bits depend on the processor.
            Outcome::Unknown => "NaN".into(),
        }
    }
}

#[test]
fn the_prelude_agrees_with_julia() {
    let mut world = World::root();
    let methods = world.add(PRELUDE).methods;
    let mut prelude = Prelude { world: &world, methods };
    let (mut calls, mut ours) = (Vec::new(), Vec::new());
    for (functions, choices) in CASES {
        let lists = choices.iter().fold(vec![Vec::new()], |lists, values| {
            lists.iter().flat_map(|list| values.iter().map(move |&value| [&list[..], &[value]].concat())).collect()
        });
        for (function, arguments) in functions.split(' ').flat_map(|name| lists.iter().map(move |list| (name, list))) {
            calls.push(format!("({function})({})", arguments.join(", ")));
            ours.push(prelude.run(function, arguments));
        }
    }
    let mut command = Command::new("julia");
    command.args(["--startup-file=no", "--compile=min", "-e", ORACLE]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut julia = command.spawn().expect("`julia` is on PATH");
    julia.stdin.take().unwrap().write_all(calls.join("\n").as_bytes()).unwrap();
    let output = String::from_utf8(julia.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(output.lines().count(), calls.len());
    let outcomes = calls.iter().zip(&ours).zip(output.lines());
    let wrong: Vec<_> = outcomes.filter(|((_, ours), theirs)| ours != theirs).collect();
    assert!(wrong.is_empty(), "{} of {} differ: {wrong:?}", wrong.len(), calls.len());
}
