//! Faulty text gets a message that names the cause, at the place marked `⌖`.

use crate::world::World;

/// Modules, each with part of its message.
const MODULES: &[(&str, &str)] = &[
    ("f(%x) = ⌖g(%x)", "`g` is not defined in `Main`"),
    ("f(%x::⌖Flaot64) = %x", "`Flaot64` is not defined"),
    ("f(%x) = ⌖%y", "`%y` is not defined"),
    ("f(%x, ⌖%x) = 1", "already defined"),
    ("f(%x..., ⌖%y) = 1", "follow a vararg"),
    ("f(⌖x) = 1", "expected an argument"),
    ("f(%x) = %x + 1 ⌖* 2", "no precedence"),
    ("f(%x) = abs⌖(%x\ng() = 1", "never closed"),
    ("f() = ⌖\"open", "does not end"),
    ("f() = ⌖9223372036854775808", "does not fit `Int64`"),
    ("f() = ⌖?", "unexpected character"),
    ("⌖@fast f() = 1", "no attribute `@fast`"),
    ("⌖getfield(%x) = 1", "cannot have methods"),
    ("⌖fuction f() end", "expected a definition"),
    ("function f()\nreturn 1⌖", "expected `end`"),
    ("⌖function f() end", "no instructions"),
    ("const a = 1\n⌖const a = 2", "already defined, on line 1"),
    ("const a = b\nconst b = ⌖a", "its own definition"),
    ("global g\nconst a = ⌖g", "a variable"),
    ("const a = Int8(⌖128)", "does not fit `Int8`"),
    ("const a = ⌖Pair{Int64, Int64}(1)", "2 fields, not 1"),
    ("const a = Pair{Int64, Int64}(1, ⌖2.0)", "must be a `Int64`"),
    ("const a = ⌖Ptr{Int64, Int64}", "too many"),
    ("const a = ⌖Tuple{Vararg{Int64}, Int64}", "only end a tuple"),
    ("const a = ⌖Union{1, Int64}", "must be types"),
    ("struct A{T <: Real} end\nstruct B; a::⌖A{String} end", "outside the bounds"),
    ("⌖struct A <: Int64 end", "must be an abstract type"),
    ("⌖abstract type A <: B end\nabstract type B <: A end", "cycle"),
    ("⌖struct A; x; x end", "two fields named `x`"),
    ("⌖abstract type A; x end", "only structs"),
    ("⌖primitive type A 7 end", "multiple of 8"),
    ("⌖struct A; v::Val{B()} end\nstruct B; x end", "1 fields, not 0"),
    ("export ⌖abs", "this module defines"),
    ("compile ⌖Int64", "tuple type"),
];

/// Bodies of `f(%x)`.
const BODIES: &[(&str, &str)] = &[
    ("%y = ⌖abs(%x)", "must end with"),
    ("return 1; ⌖return 2", "needs a label"),
    ("return 1; ⌖last:", "has no instructions"),
    ("goto ⌖nowhere", "no label `nowhere`"),
    ("return ⌖$typo", "never assigned"),
    ("top: ⌖goto top", "jump to the entry"),
    ("⌖return 1, 2", "takes 1 operands, not 2"),
    ("⌖store %x, 1; return 1", "must be a slot"),
    ("%s = clear $v; ⌖return %s", "must be a value"),
    ("⌖leave %x; return 1", "result of an `enter`"),
    ("%y = ⌖abs(%y); return %y", "not defined on every path"),
    ("branch %x, a, b; a: %y = abs(%x); b: ⌖return %y", "not defined on every path"),
    ("branch %x, a, b; a: %y = abs(%x); b: ⌖%z = phi entry => %y; return %z", "not defined on every path"),
    ("goto a; a: abs(%x); ⌖%y = phi entry => 1; return %y", "phis must come before"),
    ("goto a; a: ⌖%y = phi a => 1; return %y", "does not jump here"),
    ("goto a; a: ⌖%y = phi entry => 1, entry => 2; return %y", "twice"),
    ("enter a, b; a: ⌖return 1; b: return 2", "before returning"),
    ("enter a, b; a: ⌖goto b; b: unreachable", "different exception region"),
    ("%e = enter a, b; a: unreachable; b: ⌖leave %e; return 2", "innermost open"),
    ("⌖@at(1, 1) return 1", "no inlined call 1"),
];

#[test]
fn each_fault_is_named_and_placed() {
    let world = World::with_prelude();
    let bodies = BODIES.iter().map(|(body, cause)| (format!("function f(%x)\n{body}\nend"), cause));
    let mut wrong = Vec::new();
    for (marked, cause) in MODULES.iter().map(|(text, cause)| (text.to_string(), cause)).chain(bodies) {
        let before: Vec<_> = marked.split('⌖').next().unwrap().split('\n').collect();
        let place = (before.len() as u32, before[before.len() - 1].chars().count() as u32 + 1);
        match world.parse(&marked.replace('⌖', "")) {
            Err(error) if error.message.contains(cause) && (error.location.line, error.location.column) == place => {}
            other => {
                wrong.push(format!("{marked}\n{}", other.err().map_or("accepted".into(), |error| error.to_string())))
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn an_error_shows_file_line_and_source() {
    let error = World::root().parse("\nf(%x) = missing(%x)\n").err().unwrap();
    let expected = "error: `missing` is not defined in `Main`\n --> test.ir:2:9\n  |\n2 | f(%x) = missing(%x)\n  |         ^^^^^^^";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn text_past_a_limit_is_refused() {
    let world = World::root();
    let chain = |count, line: fn(u32) -> String| (1..count).map(line).collect::<String>() + "const a0 = Int64";
    for (text, cause) in [
        (format!("const a = {}1{}", "(".repeat(100_000), ")".repeat(100_000)), "nested too deeply"),
        (format!("f(%x) = %x{}", ".next".repeat(100_000)), "nested too deeply"),
        (format!("const a = Int64{}", " where T".repeat(100_000)), "at most 512"),
        (chain(1000, |n| format!("const a{n} = Ptr{{a{}}}\n", n - 1)), "nest at most 512"),
        (chain(100, |n| format!("const a{n} = Tuple{{a{0}, a{0}}}\n", n - 1)), "parts when written out"),
    ] {
        let message = world.parse(&text).err().expect("it is refused").message;
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn long_chains_need_no_deep_native_stack() {
    let world = World::root();
    let aliases: String = (1..20_000).rev().map(|n| format!("const a{n} = a{}\n", n - 1)).collect();
    assert_eq!(world.accept(&(aliases + "const a0 = 1")).bindings.len(), 20_000);
    let ring: String = (0..20_000).map(|n| format!("struct S{n}; next::S{} end\n", (n + 1) % 20_000)).collect();
    assert!(world.accept(&ring).types.iter().all(|&name| world.universe.definition(name).recursive));
    let blocks: String = (0..100_000).map(|n| format!("b{n}: branch %x, b{}, out\n", n + 1)).collect();
    let module = world.accept(&format!("function f(%x)\n{blocks}b100000:\nout: return %x\nend"));
    assert_eq!(module.methods[0].source(&world.universe).unwrap().body.block_count(), 100_002);
}
