//! Seeded corruptions of the fixture. Each is either refused with a place, or accepted and then fit for use.

use fastrand::Rng;
use inferry_ir::print_module;
use inferry_proto::{Trust, link, v1};
use prost::Message;

use crate::{EVERYTHING, assert_round_trips, assert_same, contents, decode, encode, world::World};

const ROUNDS: u32 = 1500;

/// Deletes, replaces, swaps or inserts one of the parts.
fn corrupt<T: Copy>(random: &mut Rng, parts: &mut Vec<T>) {
    let (at, from) = (random.usize(..parts.len()), random.usize(..parts.len()));
    match random.u32(..4) {
        0 => drop(parts.remove(at)),
        1 => parts[at] = parts[from],
        2 => parts.swap(at, from),
        _ => parts.insert(at, parts[from]),
    }
}

#[test]
fn corrupt_text() {
    let (world, mut random) = (World::with_prelude(), Rng::with_seed(1));
    let words = EVERYTHING.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
    let (words, mut accepted) = (words.collect::<Vec<_>>(), 0);
    for _ in 0..ROUNDS {
        let mut words = words.clone();
        corrupt(&mut random, &mut words);
        match world.parse(&String::from_utf8_lossy(&words.concat())) {
            Ok(definitions) => {
                accepted += 1;
                assert_round_trips(&world, &definitions, &world);
            }
            Err(error) => assert!(error.to_string().contains(&format!("test.ir:{}", error.location.line)), "{error}"),
        }
    }
    assert!((1..ROUNDS / 2).contains(&accepted), "{accepted} accepted");
}

/// The indices and counts in a module.
fn numbers(module: &mut v1::Module) -> Vec<&mut u32> {
    let mut numbers: Vec<_> = module.deleted_methods.iter_mut().chain(&mut module.outranks).collect();
    numbers.extend(module.terms.iter_mut().flat_map(|term| term.terms.iter_mut().chain([&mut term.number])));
    for ty in &mut module.types {
        numbers.extend([&mut ty.name, &mut ty.supertype, &mut ty.uninitialized, &mut ty.bits]);
        numbers.extend(ty.fields.iter_mut().flat_map(|it| [&mut it.name, &mut it.r#type]).chain(&mut ty.parameters));
    }
    numbers.extend(module.bindings.iter_mut().flat_map(|binding| [&mut binding.global, &mut binding.value]));
    for method in &mut module.methods {
        numbers.extend([&mut method.key, &mut method.name, &mut method.namespace, &mut method.argument_count]);
        let lists = method.body.iter_mut().flat_map(|it| {
            [
                &mut it.operands,
                &mut it.operand_counts,
                &mut it.types,
                &mut it.sites,
                &mut it.slots,
                &mut it.inlined_calls,
            ]
        });
        numbers.extend(lists.flatten());
    }
    numbers
}

#[test]
fn corrupt_protobuf() {
    let (world, mut random) = (World::with_prelude(), Rng::with_seed(2));
    let (sound, mut accepted) = (encode(&world, &world.accept(EVERYTHING)), 0);
    for round in 0..3 * ROUNDS {
        let mut module = sound.clone();
        let number = random.choice(numbers(&mut module)).unwrap();
        let changes = [number.wrapping_add(1), number.wrapping_sub(8), random.u32(..=*number), u32::MAX];
        *number = if round % 3 == 0 { *number } else { random.choice(changes).unwrap() };
        let mut bytes = module.encode_to_vec();
        if round % 3 == 0 {
            corrupt(&mut random, &mut bytes);
        }
        if let Ok(definitions) = link(&world.universe, &world, bytes.into(), Trust::New) {
            accepted += 1;
            assert!(!print_module(&world.universe, &world, &definitions).is_empty());
            let again = decode(&world, &encode(&world, &definitions), Trust::New).unwrap();
            assert_same(&contents(&world, &definitions), &contents(&world, &again));
        }
    }
    assert!((1..2 * ROUNDS).contains(&accepted), "{accepted} accepted");
}

#[test]
fn an_error_says_where_and_an_accepted_body_is_not_read() {
    let world = World::root();
    let mut module = encode(&world, &world.accept("f(%x) = %x"));
    module.methods[0].body.as_mut().unwrap().operands[0] += 8;
    let error = decode(&world, &module, Trust::New).err().unwrap();
    assert_eq!(error.to_string(), "method 0: `f(Any)`: instruction 0: there is no argument 2");
    assert!(decode(&world, &module, Trust::Accepted).is_ok());
}
