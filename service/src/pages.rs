//! The routes that are for people, probes and scrapers rather than for clients.

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::{Html, IntoResponse},
    routing::get,
};

use crate::{front::Front, media::Media, openapi};

static OPENAPI: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", openapi::document()));

pub(crate) fn routes() -> Router<Arc<Front>> {
    Router::new()
        .route("/", get(async || Html(include_str!("index.html"))))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, Media::JSON)], OPENAPI.as_str())))
}

async fn readiness(State(front): State<Arc<Front>>) -> impl IntoResponse {
    match front.worker.check_database().await {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}

async fn metrics(State(front): State<Arc<Front>>) -> impl IntoResponse {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &front.registry).expect("writing to a string succeeds");
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
