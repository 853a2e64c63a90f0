//! The gRPC services: Inferry's own, reflection and health.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, stream::BoxStream};
use inferry_proto::{
    FILE_DESCRIPTOR_SET,
    v1::{
        self,
        compile_service_server::{CompileService, CompileServiceServer},
    },
};
use inferry_worker::{Error, Reason};
use tonic::{Code, Request, Response, Status, service::Routes};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{
    front::{Front, Visit},
    rpcs::with_rpcs,
};

/// What an error's message may take in the metadata. gRPC's own libraries start to drop replies that have 8 KiB in all.
const MESSAGE_ROOM: usize = 7000;

pub(crate) async fn routes(front: Arc<Front>) -> axum::Router {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<CompileServiceServer<Front>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    // The gate has limited the size.
    Routes::new(CompileServiceServer::from_arc(front).max_decoding_message_size(usize::MAX))
        .add_service(health)
        .add_service(reflection().build_v1().expect("the schema is valid"))
        .add_service(reflection().build_v1alpha().expect("the schema is valid"))
        .into_axum_router()
}

/// The reason travels as a `google.rpc.ErrorInfo`, and the time to wait as a `google.rpc.RetryInfo`.
pub(crate) fn status_of(mut error: Error) -> Status {
    let mut details = ErrorDetails::with_error_info(error.reason.name(), "inferry", HashMap::new());
    error.reason.retry_after().inspect(|&time| _ = details.set_retry_info(Some(time)));
    if let Some(end) = end_of_what_fits(&error.message) {
        error.message.truncate(end);
        error.message.push_str("\n...");
    }
    Status::with_error_details(Code::from_i32(error.reason.grpc_code().into()), error.message, details)
}

/// Where a message must be cut, if anywhere. It is sent percent-encoded, and again in base 64 among the details, which
/// clients such as grpcio-status refuse unless the two are the same.
fn end_of_what_fits(message: &str) -> Option<usize> {
    let mut thirds = 0;
    let end = message.bytes().position(|byte| {
        let is_plain = byte.is_ascii_graphic() && !br##""#%<>`?{}"##.contains(&byte);
        thirds += 4 + if is_plain { 3 } else { 9 };
        thirds > 3 * MESSAGE_ROOM
    });
    end.map(|end| message.floor_char_boundary(end))
}

/// The error that a server sent as this status. `None` if the status comes from elsewhere, such as the transport.
pub fn error_of(status: &Status) -> Option<Error> {
    Some(Reason::from_name(&status.get_details_error_info()?.reason)?.because(status.message()))
}

type Reply<T> = Result<Response<T>, Status>;

fn open<Q>(request: Request<Q>) -> (Visit, Q) {
    let (metadata, extensions, message) = request.into_parts();
    (Visit::new(metadata.into_headers(), extensions), message)
}

macro_rules! service {
    ($($name:literal $owner:ident.$method:ident($request:ident) -> $reply:ident, $verb:ident $path:literal, $plan:expr;)*) => {
        #[tonic::async_trait]
        impl CompileService for Front {
            type CompileBatchStream = BoxStream<'static, Result<v1::CompileBatchResponse, Status>>;

            async fn compile_batch(&self, request: Request<v1::CompileBatchRequest>) -> Reply<Self::CompileBatchStream> {
                let (visit, request) = open(request);
                let results = Front::compile_batch(self, &visit, Ok(request)).await.map_err(status_of)?;
                Ok(Response::new(results.map(Ok).boxed()))
            }

            $(async fn $method(&self, request: Request<v1::$request>) -> Reply<v1::$reply> {
                let (visit, request) = open(request);
                self.call(&visit, Ok(request)).await.map(Response::new).map_err(status_of)
            })*
        }
    };
}
with_rpcs!(service);
