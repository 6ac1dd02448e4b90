//! Checks that a request's headers say what its body does.

use callsign::Context;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};

use super::Refusal;
use crate::gateway::Shared;
use crate::gateway::exchange::unsupported_version;
use crate::headers;
use crate::protocol::{LEGACY, MODERN, meta, method};
use crate::rpc::{Object, RpcError};

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(super) fn says_modern(headers: &HeaderMap) -> bool {
    text(headers, headers::VERSION) == Some(MODERN)
}

/// A web page can post other types without asking first.
pub(super) fn content_type(headers: &HeaderMap) -> Result<(), Refusal> {
    let media_type = text(headers, CONTENT_TYPE.as_str()).and_then(|value| value.split(';').next());
    match media_type
        .is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
    {
        true => Ok(()),
        false => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be application/json",
        )),
    }
}

pub(super) fn legacy_version(headers: &HeaderMap) -> Result<(), RpcError> {
    text(headers, headers::VERSION)
        .filter(|version| !LEGACY.contains(version))
        .map_or(Ok(()), |other| Err(unsupported_version(other)))
}

fn expect(
    headers: &HeaderMap,
    name: &str,
    is_right: impl Fn(&str) -> bool,
) -> Result<(), RpcError> {
    match text(headers, name).and_then(headers::decode).is_some_and(|found| is_right(&found)) {
        true => Ok(()),
        false => Err(RpcError::new(
            RpcError::HEADER_MISMATCH,
            format_args!("the header {name} is missing, or differs from the body"),
        )),
    }
}

pub(super) fn mirrors(headers: &HeaderMap, method: &str, params: &Object) -> Result<(), RpcError> {
    let version = params.object("_meta").text(meta::VERSION);
    let version = version
        .ok_or_else(|| RpcError::invalid_params(format_args!("`_meta` needs {}", meta::VERSION)))?;
    expect(headers, headers::VERSION, |found| found == version)?;
    if version != MODERN {
        return Err(unsupported_version(&version));
    }
    expect(headers, headers::METHOD, |found| found == method)?;
    headers::name_of(method, params)
        .map_or(Ok(()), |name| expect(headers, headers::NAME, |found| found == name))
}

pub(super) async fn mirrors_arguments(
    headers: &HeaderMap,
    name: &str,
    params: &Object,
    shared: &Shared,
    context: &Context,
) -> Result<(), RpcError> {
    let (method::CALL, Some(tool), Some(arguments)) =
        (name, params.text("name"), params.get("arguments"))
    else {
        return Ok(());
    };
    let Some(tool) =
        shared.runtime.tools(context).await.into_iter().find(|known| known.name() == tool)
    else {
        return Ok(());
    };
    headers::params_of(tool.definition().input_schema(), arguments).iter().try_for_each(
        |(name, value)| {
            // `42.0` in the body may be `42` in the header.
            expect(headers, name.as_str(), |found| {
                found == value || value.strip_suffix(".0") == Some(found)
            })
        },
    )
}

pub(super) fn modern_status(error: &RpcError) -> StatusCode {
    match error.code() {
        Some(RpcError::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(
            RpcError::HEADER_MISMATCH
            | RpcError::MISSING_CAPABILITY
            | RpcError::UNSUPPORTED_VERSION,
        ) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
