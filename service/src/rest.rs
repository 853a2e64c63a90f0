//! The REST routes: the same messages as over gRPC, in any of the [`Media`].

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{FromRequestParts, Path, Query, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Response},
    routing,
};
use futures_util::StreamExt;
use inferry_proto::v1::{self, compile_batch_response::Outcome};
use inferry_worker::{Error, Reason};
use prost::Message;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    body::{SMALL_BYTES, is_grpc},
    front::{Front, Visit},
    grpc, listing,
    media::Media,
    rpcs::{Rpc, with_rpcs},
};

type Shared = State<Arc<Front>>;

macro_rules! handler {
    (get $request:ty) => {
        routing::get(get::<$request>)
    };
    (post $request:ty) => {
        routing::post(post::<$request>)
    };
    (text $request:ty) => {
        routing::post(compile)
    };
}

macro_rules! routes {
    ($($name:literal $owner:ident.$method:ident($request:ident) -> $reply:ident, $verb:ident $path:literal, $plan:expr;)*) => {
        Router::new()$(.route($path, handler!($verb v1::$request)))*
    };
}

pub(crate) fn routes() -> Router<Arc<Front>> {
    with_rpcs!(routes).route("/v1/compile/batch", routing::post(compile_batch))
}

/// The gate has read the body.
async fn open(request: Request) -> (Visit, Uri, Bytes) {
    let (Parts { headers, extensions, uri, .. }, body) = request.into_parts();
    (Visit::new(headers, extensions), uri, axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default())
}

async fn get<Q: Rpc<Reply: Message + Serialize> + DeserializeOwned>(
    State(front): Shared,
    request: Request,
) -> Response {
    let (mut parts, _) = request.into_parts();
    let request = fields::<Q>(&mut parts).await;
    let visit = Visit::new(parts.headers, parts.extensions);
    respond(&visit, front.call(&visit, request).await)
}

async fn post<Q>(State(front): Shared, request: Request) -> Response
where
    Q: Rpc<Reply: Message + Serialize> + Default + DeserializeOwned,
{
    let (visit, _, body) = open(request).await;
    respond(&visit, front.call(&visit, message::<Q>(&visit.headers, body)).await)
}

async fn compile(State(front): Shared, request: Request) -> Response {
    let (visit, uri, body) = open(request).await;
    let request = match Media::of_request(&visit.headers) {
        Ok(Media::Text) => query(&uri).and_then(|options| text_request(options, body)),
        _ => message(&visit.headers, body),
    };
    match front.call(&visit, request).await {
        Ok(response) if Media::of_reply(&visit.headers) == Media::Text => {
            listing(response).map_or_else(|error| refuse(&visit.headers, error), IntoResponse::into_response)
        }
        result => respond(&visit, result),
    }
}

async fn compile_batch(State(front): Shared, request: Request) -> Response {
    let (visit, _, body) = open(request).await;
    let results = match front.compile_batch(&visit, message(&visit.headers, body)).await {
        Ok(results) => results,
        Err(error) => return refuse(&visit.headers, error),
    };
    let media = Media::of_reply(&visit.headers);
    let content_type = if media == Media::Protobuf { Media::PROTOBUF } else { Media::JSON_LINES };
    let encode = move |result: v1::CompileBatchResponse| {
        let failed = |error: Error| v1::CompileBatchResponse {
            index: result.index,
            outcome: Some(Outcome::Error(error.into())),
        };
        media.encode_reply(&result, true, &visit.caller).unwrap_or_else(|error| media.encode(&failed(error), true))
    };
    let body = Body::from_stream(results.map(encode).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}

pub(crate) async fn unknown_route(headers: HeaderMap) -> Response {
    refuse(&headers, Reason::UnknownRoute.because("there is no such route; /openapi.json lists them"))
}

pub(crate) async fn wrong_method(headers: HeaderMap) -> Response {
    refuse(&headers, Reason::WrongMethod.because("this route takes another HTTP method; see the Allow header"))
}

fn respond(Visit { headers, caller }: &Visit, result: Result<impl Message + Serialize, Error>) -> Response {
    let body = result.and_then(|message| reply_media(headers).encode_reply(&message, false, caller));
    body.map_or_else(|error| refuse(headers, error), |body| reply(headers, body))
}

/// The query of a request whose body is IR text.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TextOptions {
    path: Option<String>,
    world: String,
    signature: Option<String>,
}

fn text_request(options: TextOptions, body: Bytes) -> Result<v1::CompileRequest, Error> {
    let text = String::from_utf8(body.into())
        .map_err(|error| Reason::MalformedRequest.because(format!("the body is not UTF-8: {error}")))?;
    Ok(v1::CompileRequest {
        world: options.world,
        files: vec![v1::SourceFile { path: options.path.unwrap_or_else(|| "input.ir".to_owned()), text }],
        signature: options.signature.map(|text| v1::Signature { form: Some(v1::signature::Form::Text(text)) }),
        ..Default::default()
    })
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Error> {
    let parsed = Query::try_from_uri(uri).map_err(|rejection| Reason::MalformedRequest.because(rejection.body_text()));
    parsed.map(|Query(query)| query)
}

/// The message whose fields are in a request's query and path. The JSON mapping reads numbers and enums from strings.
async fn fields<M: DeserializeOwned>(parts: &mut Parts) -> Result<M, Error> {
    let path = Path::<Vec<(String, String)>>::from_request_parts(parts, &()).await;
    let Path(path) = path.map_err(|rejection| Reason::MalformedRequest.because(rejection.body_text()))?;
    let fields = query::<Vec<(String, String)>>(&parts.uri)?.into_iter().chain(path).collect();
    serde_json::from_value(fields)
        .map_err(|error| Reason::MalformedRequest.because(format!("the query cannot be read: {error}")))
}

fn message<M: Message + Default + DeserializeOwned>(headers: &HeaderMap, body: Bytes) -> Result<M, Error> {
    let media = Media::of_request(headers)?;
    if body.len() <= SMALL_BYTES { media.decode(body) } else { tokio::task::block_in_place(|| media.decode(body)) }
}

fn reply_media(headers: &HeaderMap) -> Media {
    if Media::of_reply(headers) == Media::Protobuf { Media::Protobuf } else { Media::Json }
}

fn reply(headers: &HeaderMap, body: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, reply_media(headers).content_type())], body).into_response()
}

/// The error in the form that the request's sender understands, gRPC included.
pub(crate) fn refuse(headers: &HeaderMap, error: Error) -> Response {
    if is_grpc(headers) {
        return grpc::status_of(error).into_http();
    }
    let reason = error.reason;
    let status = StatusCode::from_u16(reason.http_status()).expect("every reason has a valid status");
    let mut response = match Media::of_reply(headers) {
        Media::Text => (status, format!("{error}\n")).into_response(),
        media => (status, reply(headers, media.encode(&v1::Error::from(error), false))).into_response(),
    };
    let hint = reason.retry_after().map(|time| (header::RETRY_AFTER, time.as_secs().into()));
    let challenge =
        (reason == Reason::Unauthenticated).then(|| (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")));
    response.headers_mut().extend(hint.into_iter().chain(challenge));
    response
}
