//! What the parser and the printer must agree on about attributes: their names, and what holds without them.

use crate::{Body, Flags, Op, Operand, Term, Universe};

pub(super) const FLAGS: &[(&str, Flags)] = &[
    ("transparent", Flags::TRANSPARENT),
    ("inline", Flags::INLINE),
    ("noinline", Flags::NOINLINE),
    ("inbounds", Flags::INBOUNDS),
    ("consistent", Flags::CONSISTENT),
    ("effect_free", Flags::EFFECT_FREE),
    ("nothrow", Flags::NOTHROW),
    ("terminates", Flags::TERMINATES),
    ("no_ub", Flags::NO_UB),
    ("local_memory", Flags::LOCAL_MEMORY),
    ("terminates_locally", Flags::TERMINATES_LOCALLY),
    ("no_return_type_call", Flags::NO_RETURN_TYPE_CALL),
    ("approximate", Flags::APPROXIMATE),
    ("consistent_overlay", Flags::CONSISTENT_OVERLAY),
    ("guaranteed", Flags::GUARANTEED),
    ("foreign", Flags::FOREIGN),
];

/// A method's name unless `@name` gives another: that of the function or type that it is called through.
pub(super) fn default_name(universe: &Universe, signature: Term) -> Term {
    let callee = universe.tuple_shape(universe.unwrapped(signature)).and_then(|shape| shape.element(0));
    match callee.and_then(|ty| universe.name_of(universe.as_singleton_type(ty).unwrap_or(ty))) {
        Some(name) => universe.function_name(name).map_or(universe.head(name).name, |name| universe.symbol(name)),
        None => universe.symbol("call"),
    }
}

/// The arguments that a body calls, unless `@called` says otherwise: bit `i` stands for argument `i + 1`.
pub(super) fn called_arguments(body: &Body) -> u32 {
    let calls = (0..body.instructions().len() as u32).filter(|&index| body.instruction(index).op == Op::Call);
    calls.fold(0, |called, index| match body.operands(index) {
        [Operand::Argument(position @ 1..=32), ..] => called | 1 << (position - 1),
        _ => called,
    })
}
