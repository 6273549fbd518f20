//! The stylesheets, scripts and icon, which are embedded in the program.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::App;

macro_rules! assets {
    ($($kind:literal: $($name:literal),+;)+) => {
        &[$($(($name, $kind, include_str!(concat!("assets/", $name)))),+),+]
    };
}

const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "base.css", "pages.css", "diff.css";
    "text/javascript; charset=utf-8": "theme.js", "main.js", "dom.js", "live.js", "parts.js",
        "forms.js", "api.js", "fields.js", "morph.js", "settings.js", "notices.js",
        "keys.js", "comments.js", "launch.js", "session.js", "stream.js", "revisit.js", "steady.js",
        "drawn.js";
};

pub(super) fn router() -> Router<Arc<App>> {
    ASSETS.iter().fold(Router::new(), |router, &(name, kind, content)| {
        router
            .route(&format!("/assets/{name}"), get(async move || ([(CONTENT_TYPE, kind)], content)))
    })
}
