//! The RPCs that take one message and give one. A row here makes the gRPC method and the REST route.

/// Hands the table to the macro `$cover`. A row is the RPC's name, the worker's method, its messages and its route.
/// A `get` route takes the request's fields from its path and query. The RPCs that compile are written out instead,
/// since they are traced, stream or take text.
macro_rules! with_rpcs {
    ($cover:ident) => {
        $cover! {
            "FindModules" find_modules(FindModulesRequest) -> FindModulesResponse, post "/v1/modules/find";
            "CreateWorld" create_world(CreateWorldRequest) -> CreateWorldResponse, post "/v1/worlds";
            "GetInstance" get_instance(GetInstanceRequest) -> GetInstanceResponse, get "/v1/instances/{id}";
            "GetHistory" get_history(GetHistoryRequest) -> GetHistoryResponse, get "/v1/worlds/{world}/history";
            "DiffWorlds" diff_worlds(DiffWorldsRequest) -> DiffWorldsResponse, get "/v1/worlds/{world}/diff";
            "UpdateRef" update_ref(UpdateRefRequest) -> UpdateRefResponse, post "/v1/refs/update";
            "ListRefs" list_refs(ListRefsRequest) -> ListRefsResponse, get "/v1/refs";
            "Explain" explain(ExplainRequest) -> ExplainResponse, post "/v1/explain";
            "Purge" purge(PurgeRequest) -> PurgeResponse, post "/v1/purge";
            "GetStatistics" get_statistics(GetStatisticsRequest) -> GetStatisticsResponse, get "/v1/statistics";
        }
    };
}
pub(crate) use with_rpcs;
