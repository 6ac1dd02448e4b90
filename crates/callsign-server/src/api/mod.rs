//! Callsign's own routes. The router and the OpenAPI document come from one list.

mod answers;
mod calls;
mod events;
pub(crate) mod extract;
mod grants;
mod health;
mod keys;
mod runs;
pub(crate) mod shapes;
pub(crate) mod views;

use std::convert::Infallible;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use futures_util::{Stream, StreamExt};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::runs::client_tool;
use crate::app::App;
use crate::error::{ApiError, ErrorBody};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Callsign",
        description = "Runs, calls and their answers, and OpenAI's Responses API. A key that may \
            delegate can name the end user in the headers `Callsign-User` and `Callsign-Tenant`."
    ),
    security(("bearer" = [])),
    components(schemas(ErrorBody, shapes::CallState, shapes::RunState, shapes::WaitKind))
)]
struct Document;

pub(crate) fn routes() -> Router<App> {
    let (router, document) = OpenApiRouter::with_openapi(Document::openapi())
        .merge(crate::responses::routes())
        .routes(routes!(runs::start_run, runs::list_runs))
        .routes(routes!(runs::get_run))
        .routes(routes!(runs::resume_run))
        .routes(routes!(runs::cancel_run))
        .routes(routes!(runs::prune_runs))
        .routes(routes!(events::follow_events))
        .routes(routes!(calls::list_calls))
        .routes(routes!(calls::get_call))
        .routes(routes!(calls::get_stats))
        .routes(routes!(answers::decide_call))
        .routes(routes!(answers::complete_call))
        .routes(routes!(answers::create_address))
        .routes(routes!(answers::deliver_result))
        .routes(routes!(grants::create_grant, grants::list_grants))
        .routes(routes!(grants::revoke_grant))
        .routes(routes!(keys::create_key, keys::list_keys))
        .routes(routes!(keys::revoke_key))
        .routes(routes!(keys::get_me))
        .routes(routes!(health::get_health))
        .routes(routes!(health::get_readiness))
        .split_for_parts();
    let document = Bytes::from(completed(document).to_pretty_json().unwrap_or_default() + "\n");
    router
        .route(
            "/openapi.json",
            get(async move || ([(header::CONTENT_TYPE, "application/json")], document)),
        )
        .method_not_allowed_fallback(async || {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "this route takes another method",
            )
        })
        .route(
            "/v1/{*rest}",
            any(async || ApiError::not_found("such", "route: /openapi.json lists them")),
        )
        .layer(axum::middleware::map_response(private))
}

/// Adds what every operation shares.
fn completed(mut document: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);
    let refusal = ResponseBuilder::new()
        .description("A refusal")
        .content("application/json", Content::new(Some(Ref::from_schema_name("ErrorBody"))))
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
        }
    }
    document
}

async fn private(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Server-sent events, with comments and a header that keep proxies from closing or holding them.
pub(crate) fn event_stream(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new());
    ([("x-accel-buffering", "no")], events).into_response()
}
