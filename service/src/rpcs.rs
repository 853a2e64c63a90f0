//! The RPCs that take one message and give one. A row here makes the gRPC method, the REST route and the way to a worker.

use inferry_proto::v1::{self, compile_service_client::CompileServiceClient};
use inferry_worker::{Call, Error};
use prost::Message;
use tonic::{Request, Response, Status, transport::Channel};

use crate::{access::Scope, front::Front, gate::Caller};

pub(crate) type Client = CompileServiceClient<Channel>;

/// Hands the table to the macro `$cover`. A row has the RPC's name; what answers it in one process, and its method
/// there; its messages; its route; and its [`Plan`]. A `get` route takes the request's fields from its path and query.
macro_rules! with_rpcs {
    ($cover:ident) => {
        $cover! {
            "FindModules" tenant.find_modules(FindModulesRequest) -> FindModulesResponse, post "/v1/modules/find",
                |_| Plan::read("");
            "CreateWorld" tenant.create_world(CreateWorldRequest) -> CreateWorldResponse, post "/v1/worlds",
                |it| Plan::guest(&it.parent);
            "Compile" tenant.compile(CompileRequest) -> CompileResponse, text "/v1/compile",
                |it| Plan::compiling(Some(it));
            "Query" tenant.query(QueryRequest) -> SearchResponse, post "/v1/query",
                |it| Plan::compiling(it.compile.as_ref());
            "Check" tenant.check(CheckRequest) -> SearchResponse, post "/v1/check",
                |it| Plan::compiling(it.compile.as_ref());
            "Explain" tenant.explain(ExplainRequest) -> ExplainResponse, post "/v1/explain",
                |it| Plan::compiling(it.compile.as_ref());
            "GetInstance" tenant.get_instance(GetInstanceRequest) -> GetInstanceResponse, get "/v1/instances/{id}",
                |it| Plan { spread: Spread::UntilFound, ..Plan::read(&it.world) };
            "ListWorlds" tenant.list_worlds(ListWorldsRequest) -> ListWorldsResponse, get "/v1/worlds",
                |_| Plan::read("");
            "GetHistory" tenant.get_history(GetHistoryRequest) -> GetHistoryResponse, get "/v1/worlds/{world}/history",
                |it| Plan::read(&it.world);
            "DiffWorlds" tenant.diff_worlds(DiffWorldsRequest) -> DiffWorldsResponse, get "/v1/worlds/{world}/diff",
                |it| Plan::read(&it.world);
            "UpdateRef" tenant.update_ref(UpdateRefRequest) -> UpdateRefResponse, post "/v1/refs/update",
                |it| Plan { scope: Scope::Write, ..Plan::read(&it.world) };
            "ListRefs" tenant.list_refs(ListRefsRequest) -> ListRefsResponse, get "/v1/refs",
                |_| Plan::read("");
            "Purge" tenant.purge(PurgeRequest) -> PurgeResponse, post "/v1/purge",
                |_| Plan { scope: Scope::Admin, ..Plan::read("") };
            "ListSupplied" tenant.list_supplied(ListSuppliedRequest) -> ListSuppliedResponse, get "/v1/supplied",
                |_| Plan { scope: Scope::Admin, ..Plan::read("") };
            "GetStatistics" tenant.get_statistics(GetStatisticsRequest) -> GetStatisticsResponse, get "/v1/statistics",
                |_| Plan { spread: Spread::All(add_statistics), ..Plan::read("") };
            "GetOverview" pages.get_overview(GetOverviewRequest) -> GetOverviewResponse, get "/v1/overview",
                |_| Plan { spread: Spread::None, ..Plan::read("") };
            "ListCompiles" pages.list_compiles(ListCompilesRequest) -> ListCompilesResponse, get "/v1/compiles",
                |_| Plan { spread: Spread::None, ..Plan::read("") };
            "GetCompile" tenant.get_compile(GetCompileRequest) -> GetCompileResponse, get "/v1/compiles/{id}",
                |it| Plan::read(&it.id);
            "Inspect" tenant.inspect(InspectRequest) -> InspectResponse, get "/v1/compiles/{id}/instance",
                |it| Plan::read(&it.id);
        }
    };
}
pub(crate) use with_rpcs;

/// Who may make a request, and where in a fleet it goes.
pub(crate) struct Plan<'a, Reply> {
    pub(crate) scope: Scope,
    /// Requests that agree in this go to the same worker, while it is not busy.
    pub(crate) near: &'a str,
    pub(crate) spread: Spread<Reply>,
}

pub(crate) enum Spread<Reply> {
    /// The front end answers.
    None,
    One,
    /// A worker may have an instance that it has not yet saved.
    UntilFound,
    /// With what adds up the replies.
    All(fn(&mut Reply, Reply)),
}

impl<'a, Reply> Plan<'a, Reply> {
    pub(crate) fn read(near: &'a str) -> Self {
        Self { scope: Scope::Read, near, spread: Spread::One }
    }

    fn guest(near: &'a str) -> Self {
        Self { scope: Scope::Guest, ..Self::read(near) }
    }

    /// Files and answers add to what is stored.
    fn compiling(request: Option<&'a v1::CompileRequest>) -> Self {
        match request {
            Some(v1::CompileRequest { world, files, .. }) if !files.is_empty() => {
                Self::guest(if world.is_empty() { &files[0].path } else { world })
            }
            Some(request) if !request.answers.is_empty() => Self::guest(&request.world),
            _ => Self::read(request.map_or("", |request| &request.world)),
        }
    }
}

/// What is about the store is taken from the last to answer, by when all have saved.
fn add_statistics(sum: &mut v1::GetStatisticsResponse, last: v1::GetStatisticsResponse) {
    let earlier = std::mem::replace(sum, last);
    macro_rules! add {
        ($($field:ident)*) => { $(sum.$field += earlier.$field;)* };
    }
    add!(served_from_memory served_from_database compiled inferred carried_over evicted worlds_collected damaged audited
        audit_differences);
    sum.audit_reports.extend(earlier.audit_reports);
}

pub(crate) trait Rpc: Message + Clone {
    const NAME: &str;
    type Reply: Send;

    fn plan(&self) -> Plan<'_, Self::Reply>;

    fn answer(
        self,
        front: &Front,
        caller: &Caller,
        call: Call,
    ) -> impl Future<Output = Result<Self::Reply, Error>> + Send;

    fn send(
        client: Client,
        request: Request<Self>,
    ) -> impl Future<Output = Result<Response<Self::Reply>, Status>> + Send;
}

macro_rules! owner {
    (tenant, $front:ident, $caller:ident) => {
        $front.tenant($caller).await?
    };
    (pages, $front:ident, $caller:ident) => {{
        _ = $front;
        &$caller.customer.pages
    }};
}

macro_rules! rpcs {
    ($($name:literal $owner:ident.$method:ident($request:ident) -> $reply:ident, $verb:ident $path:literal, $plan:expr;)*) => {$(
        impl Rpc for v1::$request {
            const NAME: &str = $name;
            type Reply = v1::$reply;

            fn plan(&self) -> Plan<'_, v1::$reply> {
                let plan: fn(&Self) -> Plan<'_, v1::$reply> = $plan;
                plan(self)
            }

            async fn answer(self, front: &Front, caller: &Caller, call: Call) -> Result<v1::$reply, Error> {
                owner!($owner, front, caller).$method(self, call).await
            }

            async fn send(mut client: Client, request: Request<Self>) -> Result<Response<v1::$reply>, Status> {
                client.$method(request).await
            }
        }
    )*};
}
with_rpcs!(rpcs);
