//! What a type's identity depends on, and which types are recursive.

use inferry_ir::{Digest, TypeName};

use crate::world::World;

/// The identity of the type `A` that the text defines, and whether it is recursive.
fn type_a(text: &str) -> (Digest, bool) {
    let world = World::root();
    let universe = &world.universe;
    let name = world.accept(text).types.into_iter().find(|&ty| universe.head(ty).name == universe.symbol("A")).unwrap();
    (universe.identity(name), universe.definition(name).recursive)
}

#[test]
fn identity_ignores_order_and_unrelated_definitions() {
    let (a, b, c) = ("struct A; b::Union{B, C} end\n", "mutable struct B; a::A end\n", "struct C; x::Int64 end\n");
    let identity = type_a(&[a, b, c].concat());
    assert_eq!(identity, type_a(&["struct D; a::A end\n", c, "f() = 1\n", b, a].concat()));
    assert_ne!(identity, type_a(&[a, b, "struct C; x::Int32 end"].concat()));
    assert_ne!(identity, type_a(&[a, "mutable struct B; const a::A end\n", c].concat()));

    let mut world = World::root();
    world.add(c);
    assert_eq!(world.universe.identity(world.accept(&[a, b].concat()).types[0]), identity.0);
}

#[test]
fn a_type_is_recursive_if_its_layout_needs_itself() {
    for (text, recursive) in [
        ("struct A; next::A end", true),
        ("struct A; next::Union{Nothing, A} end", true),
        ("struct A{T}; next::A{A{T}} end", true),
        ("struct A; next::Tuple{Int64, Ref{A}} end", true),
        ("struct A; next::Box{A} end; struct Box{T}; x::T end", true),
        ("struct A; next::B end; struct B; a::A end", true),
        ("struct A; next::Ptr{A} end", false),
        ("struct A; tag::Tag{A} end; struct Tag{T} end", false),
        ("struct A <: Ref{A}; x::Int64 end", false),
        ("struct A; b::B end; struct B; b::B end", false),
    ] {
        assert_eq!(type_a(text).1, recursive, "{text}");
    }
}

#[test]
fn a_definition_of_a_built_in_type_gives_the_built_in_one() {
    assert_eq!(World::root().accept("module Core\nprimitive type Int64 64 end").types, [TypeName::INT64]);
}
