//! The `inferry.v1` schema, and conversions between its messages and the IR.

mod body;
mod layout;
mod link;
mod module;
mod terms;

use std::fmt::Display;

pub use body::read_flags;
pub use link::{Trust, link};
pub use module::write_module;
pub use terms::{TermList, TermWriter};

/// What is wrong with a message, after the path to the place, as in "method 3: instruction 7: there is no slot 2".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    fn within(self, place: impl Display) -> Self {
        Self(format!("{place}: {self}"))
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self(error.to_string())
    }
}

impl From<inferry_ir::VerifyError> for Error {
    fn from(error: inferry_ir::VerifyError) -> Self {
        Self(error.to_string())
    }
}

/// `Module` with each body left as bytes. The build script derives it from the schema.
mod outline {
    include!(concat!(env!("OUT_DIR"), "/inferry.outline.rs"));
}

/// The generated messages, gRPC stubs and JSON mapping.
#[allow(clippy::all)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/inferry.v1.rs"));
    #[cfg(feature = "json")]
    include!(concat!(env!("OUT_DIR"), "/inferry.v1.serde.rs"));
}

/// The schema as an encoded `FileDescriptorSet`, comments included, for reflection and OpenAPI.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/schema.bin"));
