//! Derives the OpenAPI document from the protobuf schema, by proto3's JSON mapping.

use prost_types::{
    DescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    field_descriptor_proto::{Label, Type},
};
use serde_json::{Value, json};

use crate::{
    media::Media,
    schema::{ENUMS, MEMBERS, MESSAGES, ROUTES, Route, SCHEMA, comment},
};

pub(crate) fn document() -> Value {
    let (mut paths, mut schemas) = (json!({}), json!({}));
    for file in &SCHEMA.file {
        for (index, message) in (0..).zip(&file.message_type) {
            schemas[message.name()] = message_schema(file, index, message);
        }
        for (index, enumeration) in (0..).zip(&file.enum_type) {
            let names: Vec<_> = enumeration.value.iter().map(|value| value.name()).collect();
            schemas[enumeration.name()] = described(json!({ "type": "string", "enum": names }), file, &[ENUMS, index]);
        }
    }
    for route in ROUTES.iter() {
        paths[&route.path][route.verb.to_lowercase()] = operation(route, &schemas);
    }
    // The one route that takes and gives more than the schema says.
    let (compile, text) = (&mut paths["/v1/compile"]["post"], json!({ "schema": { "type": "string" } }));
    compile["requestBody"]["content"]["text/plain"] = text.clone();
    for status in ["200", "default"] {
        compile["responses"][status]["content"]["text/plain"] = text.clone();
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Inferry", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
        "security": [{ "token": [] }, {}],
    })
}

fn operation(Route { rpc, verb, path, description }: &Route, schemas: &Value) -> Value {
    let content = |json: &str, name: &str| json!({ json: { "schema": reference(name) }, Media::PROTOBUF: {} });
    let reply = content(if rpc.server_streaming() { Media::JSON_LINES } else { Media::JSON }, rpc.output_type());
    let mut operation = json!({
        "operationId": rpc.name(),
        "description": description,
        "responses": {
            "200": { "description": "Success", "content": reply },
            "default": { "description": "Failure", "content": content(Media::JSON, "Error") },
        },
    });
    if verb == "GET" {
        let fields = schemas[short_name(rpc.input_type())]["properties"].as_object().into_iter().flatten();
        let parameters = fields.map(|(name, schema)| {
            let in_path = path.contains(&format!("{{{name}}}"));
            json!({ "name": name, "in": if in_path { "path" } else { "query" }, "required": in_path, "schema": schema })
        });
        operation["parameters"] = parameters.collect();
    } else {
        operation["requestBody"] = json!({ "required": true, "content": content(Media::JSON, rpc.input_type()) });
    }
    operation
}

fn message_schema(file: &FileDescriptorProto, index: i32, message: &DescriptorProto) -> Value {
    let mut properties = json!({});
    for (field_index, field) in (0..).zip(&message.field) {
        properties[field.json_name()] = described(field_schema(field), file, &[MESSAGES, index, MEMBERS, field_index]);
    }
    let schema = json!({ "type": "object", "properties": properties, "additionalProperties": false });
    described(schema, file, &[MESSAGES, index])
}

fn field_schema(field: &FieldDescriptorProto) -> Value {
    let one = match field.r#type() {
        Type::Message | Type::Enum | Type::Group => reference(field.type_name()),
        Type::String => json!({ "type": "string" }),
        Type::Bytes => json!({ "type": "string", "contentEncoding": "base64" }),
        Type::Bool => json!({ "type": "boolean" }),
        Type::Float | Type::Double => json!({ "type": "number" }),
        Type::Uint32 | Type::Fixed32 => json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX }),
        Type::Int32 | Type::Sint32 | Type::Sfixed32 => json!({ "type": "integer", "format": "int32" }),
        Type::Uint64 | Type::Fixed64 => json!({ "type": "string", "format": "uint64" }),
        Type::Int64 | Type::Sint64 | Type::Sfixed64 => json!({ "type": "string", "format": "int64" }),
    };
    if field.label() == Label::Repeated { json!({ "type": "array", "items": one }) } else { one }
}

fn short_name(type_name: &str) -> &str {
    type_name.trim_start_matches(".inferry.v1.")
}

fn reference(type_name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{}", short_name(type_name)) })
}

fn described(mut schema: Value, file: &FileDescriptorProto, path: &[i32]) -> Value {
    if let Some(comment) = comment(file, path) {
        schema["description"] = comment.into();
    }
    schema
}
