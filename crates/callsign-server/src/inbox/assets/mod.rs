//! The style sheet, script and icon, which are part of the binary.

use std::sync::LazyLock;

use axum::extract::{Path, RawQuery};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::auth::Digest;

const STYLE: &str =
    concat!(include_str!("base.css"), include_str!("parts.css"), include_str!("calls.css"));
/// The name, media type and text of each.
const ASSETS: [(&str, &str, &str); 3] = [
    ("inbox.css", "text/css; charset=utf-8", STYLE),
    ("inbox.js", "text/javascript; charset=utf-8", include_str!("inbox.js")),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

static VERSION: LazyLock<Digest> =
    LazyLock::new(|| Digest::of(ASSETS.map(|(.., text)| text).concat()));

/// An address that changes whenever the assets do, so that browsers can keep them.
pub(super) fn address(name: &str) -> String {
    format!("/assets/{name}?{}", VERSION.as_str())
}

pub(super) async fn serve(Path(name): Path<String>, RawQuery(version): RawQuery) -> Response {
    let Some(&(_, kind, text)) = ASSETS.iter().find(|asset| asset.0 == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let current = version.as_deref() == Some(VERSION.as_str());
    let caching = if current { "max-age=31536000, immutable" } else { "no-cache" };
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, caching)], text).into_response()
}
