//! The dashboard's files, which are part of the binary. They get all data from the API, with the user's token.

use axum::{Router, http::header, routing::get};

/// Even if a name got into a page as markup, it could run and load nothing.
const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($type:literal: $($name:literal)*;)*) => {
        [$($((concat!("/dashboard/", $name), $type, include_str!(concat!("../dashboard/", $name))),)*)*]
    };
}

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "text/css; charset=utf-8": "style.css" "vendor/uPlot.min.css";
        "text/javascript; charset=utf-8": "main.js" "api.js" "elements.js" "charts.js" "code.js" "vendor/uPlot.iife.min.js"
            "views/overview.js" "views/compiles.js" "views/instance.js" "views/worlds.js" "views/playground.js";
        "text/plain; charset=utf-8": "../../examples/dispatch.ir" "../../examples/unions.ir" "../../examples/loop.ir"
            "../../examples/closures.ir" "../../examples/autoclosure.sil";
    };
    let page = ("/", "text/html; charset=utf-8", include_str!("../dashboard/index.html"));
    files.into_iter().chain([page]).fold(Router::new(), |router, (path, media_type, content)| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(&path.replace("../", ""), get(async move || (headers, content)))
    })
}
