//! Definitions survive the text form and the wire form, and corrupt ones are refused without a panic.

mod mutation;
mod random;
#[path = "../../../ir/tests/text/world.rs"]
mod world;

use std::fs;

use inferry_ir::{BindingKind, Definitions, PRELUDE, Term, TypeName, parse_term, print_module};
use inferry_proto::{Error, TermList, TermWriter, Trust, link, v1, write_module};
use prost::Message;
use world::World;

const EVERYTHING: &str = include_str!("../../../ir/tests/text/everything.ir");

/// All that both forms keep, by digest, so that different universes can be compared.
fn contents(world: &World, definitions: &Definitions) -> Vec<String> {
    let universe = &world.universe;
    let line = |what: String, terms: &[Term]| {
        terms.iter().fold(what, |line, &term| format!("{line} {} {}", universe.display(term), universe.digest(term)))
    };
    let namespaces = definitions.namespaces.iter();
    let mut lines: Vec<_> = namespaces
        .map(|it| line(format!("using {:?}", it.max_methods), &[&[it.namespace], &it.usings[..]].concat()))
        .collect();
    lines.extend(definitions.bindings.iter().map(|binding| {
        let (kind, value) = match binding.kind {
            BindingKind::Constant(value) => ("const", value),
            BindingKind::Variable(ty) => ("global", ty),
            BindingKind::Import(global) => ("import", global),
            BindingKind::Implicit => ("unbind", Term::UNDEFINED),
        };
        line(format!("{kind} {}", binding.exported), &[binding.global, value])
    }));
    lines.sort();
    lines.extend(definitions.types.iter().map(|&name| line("type".into(), &[universe.wrapper(name)])));
    lines.extend(definitions.methods.iter().map(|it| line(format!("method {}", it.digest(universe)), &[it.head.key])));
    lines.extend(definitions.deleted_methods.iter().map(|&key| line("delete".into(), &[key])));
    lines.extend(definitions.outranks.iter().map(|&(first, second)| line("outranks".into(), &[first, second])));
    lines
}

#[track_caller]
fn assert_same(expected: &[String], found: &[String]) {
    expected.iter().zip(found).for_each(|(expected, found)| assert_eq!(expected, found));
    assert_eq!(expected.len(), found.len());
}

fn encode(world: &World, definitions: &Definitions) -> v1::Module {
    write_module(&world.universe, world, definitions).unwrap()
}

fn decode(world: &World, module: &v1::Module, trust: Trust) -> Result<Definitions, Error> {
    link(&world.universe, world, module.encode_to_vec().into(), trust)
}

/// `reader` is the same world as `writer`, in another universe.
fn assert_round_trips(writer: &World, definitions: &Definitions, reader: &World) {
    let expected = contents(writer, definitions);
    let parsed = reader.accept(&print_module(&writer.universe, writer, definitions));
    assert_same(&expected, &contents(reader, &parsed));
    let entries = |world: &World, module: &Definitions| -> Vec<_> {
        module.entries.iter().map(|entry| world.universe.digest(entry.signature)).collect()
    };
    assert_eq!(entries(writer, definitions), entries(reader, &parsed));

    let module = encode(writer, definitions);
    for trust in [Trust::New, Trust::Accepted] {
        let linked = decode(reader, &module, trust).unwrap();
        assert_same(&expected, &contents(reader, &linked));
        assert!(encode(reader, &linked) == module, "the encoding depends on the universe");
    }
}

#[test]
fn the_prelude_the_examples_and_the_fixture_round_trip() {
    let root = World::root();
    assert_round_trips(&root, &root.accept(PRELUDE), &World::root());
    let (writer, reader) = (World::with_prelude(), World::with_prelude());
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap();
    let paths = examples.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("ir".as_ref()));
    for text in paths.map(|path| fs::read_to_string(path).unwrap()).chain([EVERYTHING.to_owned()]) {
        assert_round_trips(&writer, &writer.accept(&text), &reader);
    }
}

#[test]
fn random_modules_round_trip() {
    let (writer, reader) = (World::with_prelude(), World::with_prelude());
    for seed in 0..500 {
        assert_round_trips(&writer, &random::module(&writer, seed), &reader);
    }
}

#[test]
fn a_hidden_type_is_written_with_its_identity() {
    let mut world = World::root();
    world.add("struct A; x::Int64 end");
    let old = parse_term(&world.universe, &world, "A").unwrap();
    let written = |mut writer: TermWriter| (writer.write(old).unwrap(), writer.finish());
    let (plain, portable) =
        (written(TermWriter::new(&world.universe, &world)), written(TermWriter::portable(&world.universe)));

    world.add("const Old = A");
    world.add("struct A; x::Bool end");
    let hidden = written(TermWriter::new(&world.universe, &world));
    let holds = |(index, terms): (u32, Vec<v1::Term>)| {
        TermList::read(&world.universe, &world, &terms).unwrap().get(index) == Ok(old)
    };
    assert_eq!([plain, portable, hidden].map(holds), [false, true, true]);
    assert_round_trips(&world, &world.accept("f(%old::Old, %new::A) = 1"), &world);
}

#[test]
fn ops_have_the_numbers_and_names_of_the_schema() {
    for (number, op) in (1..).zip(inferry_ir::Op::PORTABLE) {
        let name = v1::Op::try_from(number).unwrap().as_str_name();
        assert_eq!(name["OP_".len()..].replace('_', "").to_lowercase(), op.name().replace('_', ""));
    }
}

#[test]
fn a_built_in_type_must_be_defined_as_the_server_has_it() {
    let world = World::root();
    let module = encode(&world, &Definitions { types: vec![TypeName::PAIR], ..Definitions::default() });
    assert!(decode(&world, &module, Trust::New).is_ok());
    let changes: [(_, fn(&mut v1::TypeDefinition)); _] = [
        ("kind", |ty| ty.set_kind(v1::TypeKind::Mutable)),
        ("fields", |ty| ty.fields.reverse()),
        ("fields", |ty| ty.uninitialized = 1),
    ];
    for (part, change) in changes {
        let mut changed = module.clone();
        change(&mut changed.types[0]);
        let error = decode(&world, &changed, Trust::New).err().unwrap().to_string();
        assert!(error.contains("`Pair`") && error.contains(&format!("in its {part}")), "{error}");
        // Such a module may have been stored before definitions were compared.
        assert!(decode(&world, &changed, Trust::Accepted).is_ok());
    }
}

#[test]
fn invalid_bodies_and_constants_are_dropped_only_on_request() {
    let world = World::root();
    let mut module = encode(&world, &world.parse("const K = 0x07\ngood(%x) = %x\nbad(%x) = %x").unwrap());
    module.methods[1].body.as_mut().unwrap().operands[0] = 9 * 8 + 1;
    module.terms.iter_mut().find(|term| term.data == [7]).unwrap().data.push(1);
    assert!(decode(&world, &module, Trust::New).is_err());
    module.drop_invalid = true;
    for trust in [Trust::New, Trust::Accepted] {
        let definitions = decode(&world, &module, trust).unwrap();
        let has_body: Vec<_> = definitions.methods.iter().map(|it| it.source(&world.universe).is_some()).collect();
        assert_eq!(has_body, [true, false]);
        assert_eq!(definitions.bindings.iter().filter(|it| it.kind == BindingKind::Variable(Term::ANY)).count(), 1);
    }
}
