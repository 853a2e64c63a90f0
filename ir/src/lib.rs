//! Inferry's intermediate representation.
//!
//! Types and constants are [`Term`]s, interned in a [`Universe`]. Function bodies are [`Body`]s. A module of
//! definitions, once its names are resolved, is a [`Definitions`]. Nothing here does I/O or knows a wire format.

mod builtin;
mod code;
mod definitions;
mod digest;
mod interner;
mod interpret;
mod intrinsic;
mod layout;
mod link;
mod pattern;
mod supervision;
mod term;
mod text;
mod types;
mod verify;

pub use builtin::Builtin;
pub use code::*;
pub use definitions::*;
pub use digest::{Digest, Digester};
pub use interner::{INTERNED_BYTES, Interner};
pub use interpret::*;
pub use intrinsic::Intrinsic;
pub use layout::{FieldLayout, Layout, Representation, Storage};
pub use link::*;
pub use pattern::*;
pub use supervision::{Interruption, supervise};
pub use term::*;
pub use text::*;
pub use types::*;
pub use verify::{VerifyError, verify, verify_flow};

/// Runs `work` with enough native stack for one more level of recursion, growing the stack when it is low.
/// Work that is [supervised](supervise) may be stopped here.
#[inline]
pub fn recurse<R>(work: impl FnOnce() -> R) -> R {
    supervision::poll();
    stacker::maybe_grow(192 << 10, 4 << 20, work)
}

/// Declares a fieldless enum whose variants have names in the text and wire forms.
macro_rules! named_enum {
    ($(#[$meta:meta])* $enum:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum { $($(#[$doc])* $variant,)* }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}
pub(crate) use named_enum;
