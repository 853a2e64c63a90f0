//! The REST routes: the same messages as over gRPC, in any of the [`Media`].

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    extract::{Path, Query, Request, State, rejection::PathRejection},
    http::{HeaderMap, Method, StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::StreamExt;
use inferry_proto::v1;
use inferry_worker::{Error, Reason};
use opentelemetry::Context;
use prost::Message;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{MAX_BODY_BYTES, front::Front, grpc, listing, media::Media, rpcs::with_rpcs};

/// A body that is larger takes long enough to decode that other connections would notice.
const DECODED_IN_PLACE_BYTES: usize = 64 << 10;

type Shared = State<Arc<Front>>;

type PathFields = Result<Path<Vec<(String, String)>>, PathRejection>;

macro_rules! routes {
    ($($name:literal $method:ident($request:ident) -> $response:ident, $verb:ident $path:literal;)*) => {
        Router::new()$(.route($path, $verb(async |State(front): Shared, path: PathFields, request: Request| {
            let (Parts { method, uri, headers, .. }, body) = request.into_parts();
            let work = async |_| {
                let request = if method == Method::POST { message(&headers, body).await? } else { fields(path, &uri)? };
                Ok(reply(&headers, &front.worker.$method(request).await?))
            };
            front.respond($name, &headers, work).await
        })))*
    };
}

pub(crate) fn routes() -> Router<Arc<Front>> {
    with_rpcs!(routes).route("/v1/compile", post(compile)).route("/v1/compile/batch", post(compile_batch))
}

async fn compile(State(front): Shared, uri: Uri, headers: HeaderMap, body: Body) -> Response {
    let work = async |trace| {
        let request = match Media::of_request(&headers)? {
            Media::Text => text_request(query(&uri)?, read(body).await?)?,
            Media::Json | Media::Protobuf => message(&headers, body).await?,
        };
        let response = front.worker.compile(request, trace).await?;
        Ok(match Media::of_reply(&headers) {
            Media::Text => listing(&response)?.into_response(),
            Media::Json | Media::Protobuf => reply(&headers, &response),
        })
    };
    front.respond("Compile", &headers, work).await
}

async fn compile_batch(State(front): Shared, headers: HeaderMap, body: Body) -> Response {
    let work = async |trace| {
        let results = front.worker.compile_batch(message(&headers, body).await?, trace).await?;
        let media = Media::of_reply(&headers);
        let content_type = if media == Media::Protobuf { Media::PROTOBUF } else { Media::JSON_LINES };
        let body = Body::from_stream(results.map(move |result| Ok::<_, Infallible>(media.encode(&result, true))));
        Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
    };
    front.respond("CompileBatch", &headers, work).await
}

pub(crate) async fn unknown_route(headers: HeaderMap) -> Response {
    refuse(&headers, Reason::UnknownRoute.because("there is no such route; /openapi.json lists them"))
}

impl Front {
    async fn respond<F: Future<Output = Result<Response, Error>>>(
        &self,
        rpc: &'static str,
        headers: &HeaderMap,
        work: impl FnOnce(Context) -> F,
    ) -> Response {
        self.observe(rpc, headers, work).await.unwrap_or_else(|error| refuse(headers, error))
    }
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
fn fields<M: DeserializeOwned>(path: PathFields, uri: &Uri) -> Result<M, Error> {
    let Path(path) = path.map_err(|rejection| Reason::MalformedRequest.because(rejection.body_text()))?;
    let fields = query::<Vec<(String, String)>>(uri)?.into_iter().chain(path).collect();
    serde_json::from_value(fields)
        .map_err(|error| Reason::MalformedRequest.because(format!("the query cannot be read: {error}")))
}

async fn read(body: Body) -> Result<Bytes, Error> {
    let too_large = || Reason::BodyTooLarge.because(format!("a request may hold at most {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|error| match error.into_inner() {
        cause if cause.is::<http_body_util::LengthLimitError>() => too_large(),
        cause => Reason::MalformedRequest.because(format!("the body did not arrive: {cause}")),
    })
}

async fn message<M: Message + Default + DeserializeOwned>(headers: &HeaderMap, body: Body) -> Result<M, Error> {
    let media = Media::of_request(headers)?;
    let body = read(body).await?;
    if body.len() <= DECODED_IN_PLACE_BYTES {
        media.decode(body)
    } else {
        tokio::task::block_in_place(|| media.decode(body))
    }
}

fn reply(headers: &HeaderMap, message: &(impl Message + Serialize)) -> Response {
    let media = if Media::of_reply(headers) == Media::Protobuf { Media::Protobuf } else { Media::Json };
    ([(header::CONTENT_TYPE, media.content_type())], media.encode(message, false)).into_response()
}

/// The error in the form that the request's sender understands, gRPC included.
pub(crate) fn refuse(headers: &HeaderMap, error: Error) -> Response {
    if headers.get(header::CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc")) {
        return grpc::status_of(error).into_http();
    }
    let status = StatusCode::from_u16(error.reason.http_status()).expect("every reason has a valid status");
    match Media::of_reply(headers) {
        Media::Text => (status, format!("{error}\n")).into_response(),
        Media::Json | Media::Protobuf => (status, reply(headers, &v1::Error::from(error))).into_response(),
    }
}
