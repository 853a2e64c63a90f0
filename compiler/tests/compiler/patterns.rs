//! The pattern library, on the compiled code of random programs and on small cases.

use fastrand::Rng;
use inferry_ir::{
    Body, Editor, Expression, FillError, Filler, HoleKind, Instruction, Matcher, Op, Operand, Origin, Term,
    parse_pattern, parse_rule, substitute,
};

use crate::{programs, project::Project, soundness::seeds};

fn body_of(project: &Project, signature: &str) -> Body {
    project.compile(signature).compiled.body.unwrap()
}

fn values(body: &Body) -> impl Iterator<Item = Expression<'_>> {
    (0..body.instructions().len() as u32).map(move |index| Expression { body, value: Operand::Result(index) })
}

/// An editor whose only instruction returns, and that instruction.
fn blank_editor() -> (Editor, u32) {
    let mut editor = Editor::with_capacity(8);
    let end = editor.append(Instruction::new(Op::Return, Origin::default()), [Operand::Argument(0)]);
    (editor, end)
}

#[test]
fn equality_is_an_equivalence_that_ignores_names_and_places() {
    let mut equal_pairs = 0;
    for seed in seeds(30) {
        let text = programs::generate(seed);
        let project = Project::new(&text);
        let moved = project
            .with(&format!("\n\n{}", programs::function(seed + 1, 4)))
            .with(&text[text.find("peel").unwrap()..].replace("%x", "%first"));
        let [body, other] = [&project, &moved].map(|it| body_of(it, "f0(Any, Int64, Int64)"));
        assert!(values(&body).zip(values(&other)).all(|(a, b)| a.equals(b)), "seed {seed}");

        let sample: Vec<_> = Rng::with_seed(seed).choose_multiple(values(&body), 60);
        let class = |a: Expression| sample.iter().map(|&b| a.equals(b)).collect::<Vec<_>>();
        let classes: Vec<_> = sample.iter().map(|&a| class(a)).collect();
        for (a, b) in (0..sample.len()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            assert!(classes[a][a] && classes[a][b] == classes[b][a], "seed {seed}");
            assert!(!classes[a][b] || classes[a] == classes[b], "seed {seed}");
            equal_pairs += usize::from(a != b && classes[a][b]);
        }
    }
    assert!(equal_pairs > 50, "{equal_pairs}");
}

fn random_template(random: &mut Rng, depth: u32, typed: &mut bool) -> String {
    let mut operand = |random: &mut Rng| match random.u8(..if depth == 0 { 5 } else { 9 }) {
        0 if !std::mem::replace(typed, true) => "(%t::Real)".to_owned(),
        0..=3 => format!("%h{}", random.u8(..3)),
        4 => random.choice(["1", "2.5", ":name", "nothing", "Int64"]).unwrap().to_owned(),
        _ => random_template(random, depth - 1, typed),
    };
    let operands: Vec<_> = (0..random.usize(..4)).map(|_| operand(random)).collect();
    format!("{}({})", random.choice(["+", "add_int", "tuple", "%f", "%g"]).unwrap(), operands.join(", "))
}

#[test]
fn a_filled_template_matches_itself_and_gives_back_its_fillers() {
    let project = Project::new("");
    let (universe, types) = (project.universe(), [Term::ANY, Term::ANY, Term::ANY, Term::FLOAT64]);
    for seed in seeds(500) {
        let mut random = Rng::with_seed(seed);
        let inner = random_template(&mut random, 3, &mut false);
        let text = match random.u8(..3) {
            0 => format!("%part = {inner}; new Int64(%part, %h0, %part)"),
            1 => format!("opaque :thing({inner}, %h1)"),
            _ => inner,
        };
        let template = project.pattern(&text);
        let mut fill = |kind| match (kind, random.u32(..4)) {
            (HoleKind::Typed(_), _) => Filler::Typed(Operand::Argument(1), Term::INT64),
            (HoleKind::Callee, _) => Filler::Callee(Operand::Constant(project.term("abs"))),
            (_, 0) => Filler::Value(Operand::Constant(project.term("7"))),
            (_, argument) => Filler::Value(Operand::Argument(argument)),
        };
        let fillers: Vec<_> = template.holes().iter().map(|hole| fill(hole.kind)).collect();
        let mut named: Vec<_> = template.holes().iter().map(|hole| &*hole.name).zip(fillers.clone()).collect();
        random.shuffle(&mut named);
        assert_eq!(template.order(&named).unwrap(), fillers);

        let (mut editor, end) = blank_editor();
        template.fill(universe, &mut editor, end, &fillers).unwrap();
        let blocks = editor.prune();
        let body = editor.finish(&blocks);
        let found = Matcher::typed(universe, &body, &types).at(&template, body.instructions().len() as u32 - 2);
        let bindings = found.unwrap_or_else(|| panic!("{text}")).bindings;
        assert_eq!(bindings.len(), fillers.len());
        for (binding, filler) in bindings.iter().zip(fillers) {
            match (filler, binding.operand) {
                (Filler::Typed(value, ty), Operand::Result(pi)) => {
                    assert_eq!((body.operands(pi), binding.ty), (&[value][..], ty))
                }
                (Filler::Value(value) | Filler::Callee(value), bound) => assert_eq!(value, bound, "{text}"),
                _ => panic!("{text}: the type was lost"),
            }
        }
    }
}

#[test]
fn wrong_fillers_are_named() {
    let project = Project::new("");
    let template = project.pattern("%f(%x, %n::Integer)");
    let (f, x) = (Filler::Callee(Operand::Argument(0)), Filler::Value(Operand::Argument(1)));
    let [int, float] = [Term::INT64, Term::FLOAT64].map(|ty| Filler::Typed(Operand::Argument(2), ty));
    let cases: [(&[Filler], &str); 5] = [
        (&[f, x], "has 3 holes, but there are 2 fillers"),
        (&[f, x, int, x], "has 3 holes, but there are 4 fillers"),
        (&[x, x, int], "`%f` takes a callee, not a value"),
        (&[f, x, x], "`%n` takes a value of type `Integer`, not a value"),
        (&[f, x, float], "not a value of type `Float64`"),
    ];
    for (fillers, part) in cases {
        let (mut editor, end) = blank_editor();
        editor.take_changed();
        let message = template.fill(project.universe(), &mut editor, end, fillers).unwrap_err().to_string();
        assert!(message.contains(part) && !editor.take_changed(), "{message}");
    }
    assert_eq!(template.order(&[("f", f), ("n", int)]), Err(FillError::Missing("x".into())));
    assert_eq!(template.order(&[("x", x), ("x", x)]), Err(FillError::Surplus("x".into())));
}

#[test]
fn bad_text_is_refused_with_its_place() {
    let project = Project::new("");
    let (universe, world) = (project.universe(), &*project.world);
    for (text, part) in [
        ("", "expected an expression"),
        ("unknown(%x)", "`unknown` is not defined"),
        ("abs(%x...)", "only `%_...`"),
        ("%a = abs(%x); abs(%y)", "does not use this one"),
        ("+(%x, %x::Int64)", "where it first appears"),
        ("abs(%x) => %x", "expected nothing more"),
    ] {
        let message = parse_pattern(universe, world, text).unwrap_err().to_string();
        assert!(message.contains(part) && message.contains("<pattern>:1"), "{message}");
    }
    for (text, part) in [
        ("abs(%x)", "expected `=>`"),
        ("%x => %x", "must compute a value"),
        ("return %x => %x", "must compute a value"),
        ("abs(%x) => %y", "`%y` is no hole"),
        ("abs(%x) => abs(%_)", "only calls"),
    ] {
        let message = parse_rule(universe, world, text).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_walk_is_in_preorder_and_stops_early() {
    let project = Project::new("f(%a, %b) = mul_int(add_int(%a, %b), neg_int(%a))");
    let body = body_of(&project, "f(Int64, Int64)");
    let root = Expression { body: &body, value: Operand::Result(2) };
    let variables: Vec<_> = root.preorder().filter(|it| !matches!(it, Operand::Constant(_))).collect();
    use Operand::{Argument, Result};
    assert_eq!(variables, [Result(2), Result(0), Argument(1), Argument(2), Result(1)]);
    let mut met = 0;
    let mut count = |value, wanted: fn(Operand) -> bool| (met += 1, wanted(value)).1;
    assert!(root.any(|it| count(it, |it| it == Result(0))) && !root.all(|it| count(it, |it| it == Result(2))));
    assert_eq!(met, 3 + 2);
}

#[test]
fn substitution_replaces_every_occurrence() {
    let project = Project::new(
        "f(%a, %b) = (neg_int(%a), neg_int(%b), add_int(neg_int(%a), 1))\ng(%a, %b) = (%b, neg_int(%b), add_int(%b, 1))",
    );
    let [before, expected] = ["f(Int64, Int64)", "g(Int64, Int64)"].map(|it| body_of(&project, it));
    let after = substitute(&before, Operand::Result(0), Operand::Argument(2));
    let result = |body| values(body).last().unwrap();
    assert!(result(&after).equals(result(&expected)) && !result(&before).equals(result(&expected)));
}
