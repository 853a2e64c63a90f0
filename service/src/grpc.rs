//! The gRPC services: Inferry's own, reflection and health.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, TryFutureExt, stream::BoxStream};
use inferry_proto::{
    FILE_DESCRIPTOR_SET,
    v1::{
        self,
        compile_service_server::{CompileService, CompileServiceServer},
    },
};
use inferry_worker::{Error, Reason};
use opentelemetry::Context;
use tonic::{Code, Request, Response, Status, service::Routes};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{MAX_BODY_BYTES, front::Front, rpcs::with_rpcs};

pub(crate) async fn routes(front: Arc<Front>) -> axum::Router {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<CompileServiceServer<Front>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    Routes::new(CompileServiceServer::from_arc(front).max_decoding_message_size(MAX_BODY_BYTES))
        .add_service(health)
        .add_service(reflection().build_v1().expect("the schema is valid"))
        .add_service(reflection().build_v1alpha().expect("the schema is valid"))
        .into_axum_router()
}

/// The reason travels as a `google.rpc.ErrorInfo`.
pub(crate) fn status_of(error: Error) -> Status {
    let details = ErrorDetails::with_error_info(error.reason.name(), "inferry", HashMap::new());
    Status::with_error_details(Code::from_i32(error.reason.grpc_code().into()), error.message, details)
}

/// The error that a server sent as this status. `None` if the status comes from elsewhere, such as the transport.
pub fn error_of(status: &Status) -> Option<Error> {
    Some(Reason::from_name(&status.get_details_error_info()?.reason)?.because(status.message()))
}

type Reply<T> = Result<Response<T>, Status>;

impl Front {
    async fn call<Q, A, F: Future<Output = Result<A, Error>>>(
        &self,
        rpc: &'static str,
        request: Request<Q>,
        work: impl FnOnce(Q, Context) -> F,
    ) -> Reply<A> {
        let (metadata, _, message) = request.into_parts();
        let result = self.observe(rpc, &metadata.into_headers(), |trace| work(message, trace)).await;
        result.map(Response::new).map_err(status_of)
    }
}

macro_rules! service {
    ($($name:literal $method:ident($request:ident) -> $response:ident, $verb:ident $path:literal;)*) => {
        #[tonic::async_trait]
        impl CompileService for Front {
            type CompileBatchStream = BoxStream<'static, Result<v1::CompileBatchResponse, Status>>;

            async fn compile(&self, request: Request<v1::CompileRequest>) -> Reply<v1::CompileResponse> {
                self.call("Compile", request, |request, trace| self.worker.compile(request, trace)).await
            }

            async fn compile_batch(&self, request: Request<v1::CompileBatchRequest>) -> Reply<Self::CompileBatchStream> {
                let work = |request, trace| self.worker.compile_batch(request, trace).map_ok(|all| all.map(Ok).boxed());
                self.call("CompileBatch", request, work).await
            }

            $(async fn $method(&self, request: Request<v1::$request>) -> Reply<v1::$response> {
                self.call($name, request, |request, _| self.worker.$method(request)).await
            })*
        }
    };
}
with_rpcs!(service);
