//! Generates the messages, the gRPC stubs and the JSON mapping from the schema, with no need for `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;
use prost_types::{FileDescriptorProto, FileDescriptorSet, field_descriptor_proto::Type};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=inferry");
    let schema = protox::compile(["inferry/v1/ir.proto", "inferry/v1/service.proto"], ["."])?;
    let encoded = schema.encode_to_vec();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("schema.bin"), &encoded)?;

    let mut config = prost_build::Config::new();
    #[cfg(feature = "grpc")]
    config.service_generator(tonic_prost_build::configure().service_generator());
    let outline = outline(&schema.file[0]);
    config.bytes([".inferry.outline"]);
    config.compile_fds(FileDescriptorSet { file: schema.file.into_iter().chain([outline]).collect() })?;

    #[cfg(feature = "json")]
    pbjson_build::Builder::new().register_descriptors(&encoded)?.build(&[".inferry.v1"])?;
    Ok(())
}

/// `Module` and `Method` again, with each body as plain bytes. The encoding is the same, so a module can be read
/// without parsing its bodies.
fn outline(ir: &FileDescriptorProto) -> FileDescriptorProto {
    let mut messages = ir.message_type.clone();
    messages.retain(|message| matches!(message.name(), "Module" | "Method"));
    for field in messages.iter_mut().flat_map(|message| &mut message.field) {
        match field.type_name() {
            ".inferry.v1.Method" => field.type_name = Some(".inferry.outline.Method".into()),
            ".inferry.v1.Body" => {
                field.type_name = None;
                field.set_type(Type::Bytes);
                field.proto3_optional = Some(true);
            }
            _ => {}
        }
    }
    FileDescriptorProto {
        name: Some("outline.proto".into()),
        package: Some("inferry.outline".into()),
        message_type: messages,
        syntax: ir.syntax.clone(),
        ..Default::default()
    }
}
