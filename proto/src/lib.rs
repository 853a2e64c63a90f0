//! The `inferry.v1` schema, and conversions between its messages and the IR.

/// The generated messages, gRPC stubs and JSON mapping.
#[allow(clippy::all)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/inferry.v1.rs"));
    #[cfg(feature = "json")]
    include!(concat!(env!("OUT_DIR"), "/inferry.v1.serde.rs"));
}

/// The schema as an encoded `FileDescriptorSet`, comments included, for reflection and OpenAPI.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/schema.bin"));
