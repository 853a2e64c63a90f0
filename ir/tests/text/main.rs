//! The text form, the verifier and the linker, driven by text.

mod editor;
mod errors;
mod flow;
mod identity;
mod prelude;
mod world;

use inferry_ir::{Flags, Listing, Location, Node, Op, Operand, Term, parse_signature, parse_term, render_error};
use world::World;

const EVERYTHING: &str = include_str!("everything.ir");

#[test]
fn the_fixture_uses_every_op_and_flag() {
    let world = World::with_prelude();
    let methods = world.accept(EVERYTHING).methods;
    let sources = methods.iter().filter_map(|method| method.source(&world.universe));
    let instructions: Vec<_> = sources.flat_map(|source| source.body.instructions()).collect();
    for &op in Op::PORTABLE {
        assert!(instructions.iter().any(|instruction| instruction.op == op), "{op:?}");
    }
    let flags = instructions.iter().map(|it| it.flags).chain(methods.iter().map(|it| it.head.flags));
    assert_eq!(flags.collect::<Flags>(), Flags::all());
}

#[test]
fn terms_display_as_julia_shows_them() {
    let world = World::with_prelude();
    for (text, shown) in [
        ("Union{Nothing, Int64, Integer}", "Union{Integer, Nothing}"),
        ("NTuple{2, Bool}", "Tuple{Bool, Bool}"),
        ("Ptr{<:Real}", "Ptr{T} where T <: Real"),
        ("Array{T, N} where N where T", "Array"),
        ("Base.Val{(:a, 1.0, 0x0f, 'x')}", "Val{(:a, 1.0, 0x0f, 'x')}"),
        ("Tuple{typeof(+), Vararg{Int64}}", "Tuple{typeof(+), Vararg{Int64}}"),
        ("(1_000, Int8(-128), 1f10, NaN, \"\\x00é\")", "(1000, Int8(-128), 10000000000.0f0, NaN, \"\\x00é\")"),
    ] {
        let term = parse_term(&world.universe, &world, text).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(world.universe.display(term).to_string(), shown);
    }
}

#[test]
fn a_signature_is_a_call_or_a_tuple_type() {
    let world = World::with_prelude();
    let parse = |text| parse_signature(&world.universe, &world, text).unwrap();
    assert_eq!(parse("abs(::Int64, Bool...)"), parse("Tuple{typeof(abs), Int64, Vararg{Bool}}"));
    assert_eq!(parse("Val{T}(T) where T"), parse("Tuple{Type{Val{T}}, T} where T"));
    assert_eq!(world.universe.display_signature(parse("(::Function)(Int64)")).to_string(), "(::Function)(Int64)");
}

#[test]
fn a_method_extends_a_visible_function_and_is_an_entry_by_default() {
    let world = World::with_prelude();
    let module = world.accept("abs(%s::String) = fresh(%s)\nfresh(%s) = %s");
    let universe = &world.universe;
    let fresh = universe.global(Term::MAIN, universe.symbol("fresh"));
    assert_eq!(module.bindings.iter().map(|binding| binding.global).collect::<Vec<_>>(), [fresh]);
    assert_eq!(module.entries[0].signature, parse_signature(universe, &world, "Base.abs(String)").unwrap());
    assert_eq!(module.entries.len(), 2);
    let source = module.methods[0].source(universe).unwrap();
    assert_eq!(source.body.operands(0), [Operand::Global(fresh), Operand::Argument(1)]);
    assert_eq!(source.positions, [(1, 19), (1, 19)]);
}

#[test]
fn line_endings_tabs_and_a_byte_order_mark_change_nothing() {
    let world = World::with_prelude();
    let read = |text: &str| {
        let methods = world.accept(text).methods;
        methods.iter().map(|method| (method.digest(&world.universe), method.location.line)).collect::<Vec<_>>()
    };
    let messy = format!("\u{feff}{}", EVERYTHING.replace('\n', " \r\n").replace("    ", "\t"));
    assert_eq!(read(&messy), read(EVERYTHING));
    assert_eq!(read(&EVERYTHING.replace('\n', "\r")), read(EVERYTHING));
}

#[test]
fn a_listing_shows_types_and_comments() {
    let world = World::with_prelude();
    let universe = &world.universe;
    let method = &world.accept("function f(%x::Int64)\n%y::Int64 = (const add_int)(%x, 1)\nreturn %y\nend").methods[0];
    let signature = method.signature(universe);
    let listing = Listing {
        instance: universe.intern(Node::Instance { method: method.head.key, signature }),
        argument_types: universe.tuple_shape(signature).unwrap().fixed,
        return_type: Term::INT64,
        effects: Flags::CONSISTENT | Flags::NOTHROW,
        body: method.source(universe).map(|source| &source.body),
    };
    let text = listing.print(universe, &|origin| if origin.statement == 1 { "here".into() } else { String::new() });
    let words: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "@consistent @nothrow",
        "function f(%arg1::Int64)::Int64",
        "%1::Int64 = add_int(%arg1, 1) # here",
        "return %1",
        "end",
    ];
    assert_eq!(words, expected);
}

#[test]
fn notes_show_source_where_it_is_known() {
    let at = |file: &str, line, column| Location { file: file.into(), line, column };
    let notes = [(at("a.ir", 2, 3), "called here".to_owned()), (at("b.jl", 7, 0), "and here".to_owned())];
    let text = render_error("a cycle", &notes, &|file| (file == "a.ir").then_some("first\r\nλ second(1)\r\n"));
    for part in ["error: a cycle", "a.ir:2:3", "2 | λ second(1)", "|   ^^^^^^ called here", "b.jl:7", "and here"] {
        assert!(text.contains(part), "{part} is missing from\n{text}");
    }
}
