//! Reads a request's body, for REST and gRPC alike, within the limits on size and memory. The handlers get it whole.

use std::io::Read;

use axum::{
    body::{Body, HttpBody},
    http::{header, request::Parts},
};
use flate2::read::GzDecoder;
use futures_util::StreamExt;
use inferry_worker::{Error, Reason};

use crate::{gate::Caller, media::Media, schema};

/// A gRPC message comes after a byte that says whether it is compressed, and its length.
const GRPC_PREFIX: usize = 5;

/// What a message or string takes once it is decoded, roughly, however few bytes it was.
const BYTES_PER_PART: u64 = 96;

/// A body that is larger takes long enough to handle that other connections would notice.
pub(crate) const SMALL_BYTES: usize = 64 << 10;

pub(crate) fn is_grpc(headers: &axum::http::HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

pub(crate) async fn read(parts: &mut Parts, body: Body, most: u64, caller: &mut Caller) -> Result<Vec<u8>, Error> {
    let check = |size: u64| match size <= most {
        true => Ok(()),
        false => {
            Err(Reason::BodyTooLarge.because(format!("a request may hold at most {most} bytes, once decompressed")))
        }
    };
    check(body.size_hint().lower())?;
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|cause| Reason::MalformedRequest.because(format!("the body did not arrive: {cause}")))?;
        check((bytes.len() + chunk.len()) as u64)?;
        // Once as it is, and once in the message.
        caller.reserve(2 * chunk.len() as u64)?;
        bytes.extend_from_slice(&chunk);
    }

    let is_grpc = is_grpc(&parts.headers);
    let start = if is_grpc { GRPC_PREFIX.min(bytes.len()) } else { 0 };
    let encoding = parts.headers.remove(if is_grpc { "grpc-encoding" } else { "content-encoding" });
    match encoding.filter(|it| it != "identity" && !(is_grpc && bytes.first() != Some(&1))) {
        None => {}
        Some(encoding) if encoding == "gzip" => {
            let (mut plain, mut decoder) = (vec![0; start], GzDecoder::new(&bytes[start..]));
            let corrupt = |cause| Reason::MalformedRequest.because(format!("the body is not gzip: {cause}"));
            while let count @ 1.. = (&mut decoder).take(1 << 20).read_to_end(&mut plain).map_err(corrupt)? {
                check(plain.len() as u64)?;
                caller.reserve(2 * count as u64)?;
                tokio::task::yield_now().await;
            }
            if start == GRPC_PREFIX {
                let length = ((plain.len() - start) as u32).to_be_bytes();
                plain[1..start].copy_from_slice(&length);
            }
            bytes = plain;
        }
        Some(_) => return Err(Reason::UnsupportedMediaType.because("a body may be compressed only with gzip")),
    }

    if let Some(rpc) = schema::rpc_at(parts.uri.path()).filter(|_| bytes.len() > SMALL_BYTES) {
        let count = tokio::task::block_in_place(|| match Media::of_request(&parts.headers) {
            Ok(Media::Text) => 0,
            Ok(Media::Json) => bytes.iter().filter(|&&byte| byte == b'{' || byte == b'"').count() as u64,
            _ => schema::count_parts(rpc.input_type(), &bytes[start..]),
        });
        caller.reserve(count * BYTES_PER_PART)?;
    }
    Ok(bytes)
}
