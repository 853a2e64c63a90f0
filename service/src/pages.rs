//! The routes that are for probes, scrapers and generators rather than for clients.

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};

use inferry_store::Health;

use crate::{front::Front, media::Media, openapi};

static OPENAPI: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", openapi::document()));

pub(crate) fn routes() -> Router<Arc<Front>> {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, Media::JSON)], OPENAPI.as_str())))
}

async fn readiness(State(front): State<Arc<Front>>) -> impl IntoResponse {
    let health = front.database.health();
    if health != Health::Up {
        (StatusCode::SERVICE_UNAVAILABLE, format!("{health}\n"))
    } else if front.fleet.as_ref().is_some_and(|fleet| !fleet.has_workers()) {
        (StatusCode::SERVICE_UNAVAILABLE, "no worker answers\n".to_owned())
    } else {
        (StatusCode::OK, "ok\n".to_owned())
    }
}

async fn metrics(State(front): State<Arc<Front>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], front.metrics())
}
