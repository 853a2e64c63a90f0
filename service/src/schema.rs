//! What the front end reads off the protobuf schema at run time: each RPC's routes, and the shape of its request.

use std::{collections::HashMap, sync::LazyLock};

use prost::{
    Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use prost_types::{FileDescriptorProto, FileDescriptorSet, MethodDescriptorProto};

// A comment is found by a path of field numbers of `descriptor.proto`, each followed by an index.
pub(crate) const MESSAGES: i32 = 4;
pub(crate) const ENUMS: i32 = 5;
const SERVICES: i32 = 6;
pub(crate) const MEMBERS: i32 = 2;

pub(crate) static SCHEMA: LazyLock<FileDescriptorSet> =
    LazyLock::new(|| FileDescriptorSet::decode(inferry_proto::FILE_DESCRIPTOR_SET).expect("the schema is valid"));

pub(crate) struct Route {
    pub(crate) rpc: &'static MethodDescriptorProto,
    pub(crate) verb: String,
    pub(crate) path: String,
    pub(crate) description: String,
}

/// An RPC's comment must start with its route, as in `POST /v1/compile. `.
pub(crate) static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let (file, service) =
        SCHEMA.file.iter().find_map(|file| Some((file, file.service.first()?))).expect("there is a service");
    let route = |(index, rpc)| {
        let comment = comment(file, &[SERVICES, 0, MEMBERS, index]).unwrap_or_default();
        let parts = comment.split_once(". ").and_then(|(route, rest)| Some((route.split_once(' ')?, rest)));
        let ((verb, path), description) = parts.expect("an RPC's comment starts with its route");
        Route { rpc, verb: verb.to_owned(), path: path.to_owned(), description: description.to_owned() }
    };
    (0..).zip(&service.method).map(route).collect()
});

/// For each message, by its full name, the fields that are messages.
static CHILDREN: LazyLock<HashMap<String, Vec<(u32, &'static str)>>> = LazyLock::new(|| {
    let messages = SCHEMA.file.iter().flat_map(|file| &file.message_type).map(|message| {
        let fields =
            message.field.iter().filter(|it| it.r#type() == prost_types::field_descriptor_proto::Type::Message);
        (format!(".inferry.v1.{}", message.name()), fields.map(|it| (it.number() as u32, it.type_name())).collect())
    });
    messages.collect()
});

pub(crate) fn comment(file: &FileDescriptorProto, path: &[i32]) -> Option<String> {
    let location = file.source_code_info.as_ref()?.location.iter().find(|location| location.path == path)?;
    Some(location.leading_comments.as_ref()?.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The RPC that a POST to this path is for, over REST or gRPC.
pub(crate) fn rpc_at(path: &str) -> Option<&'static MethodDescriptorProto> {
    let name = path.strip_prefix("/inferry.v1.CompileService/");
    ROUTES.iter().find(|it| Some(it.rpc.name()) == name || it.verb == "POST" && it.path == path).map(|it| it.rpc)
}

/// How many messages and strings decoding these bytes would make. No message of the schema holds itself.
pub(crate) fn count_parts(message: &str, mut bytes: &[u8]) -> u64 {
    let (children, mut count) = (&CHILDREN[message], 1);
    while let Ok((field, kind)) = decode_key(&mut bytes) {
        if kind != WireType::LengthDelimited {
            if skip_field(kind, field, &mut bytes, DecodeContext::default()).is_err() {
                break;
            }
        } else if let Some((content, rest)) =
            decode_varint(&mut bytes).ok().and_then(|it| bytes.split_at_checked(it as usize))
        {
            count += children.iter().find(|child| child.0 == field).map_or(1, |child| count_parts(child.1, content));
            bytes = rest;
        } else {
            break;
        }
    }
    count
}
