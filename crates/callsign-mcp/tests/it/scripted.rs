//! A legacy HTTP server that does what each tool's name says.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) requests: Vec<(HeaderMap, Value)>,
    /// Each with the `Authorization` that opened it.
    pub(crate) sessions: HashMap<String, String>,
    pub(crate) redirect: Option<String>,
    pub(crate) pages_loop: bool,
}

#[derive(Clone)]
pub(crate) struct Scripted {
    pub(crate) url: String,
    pub(crate) seen: Arc<Mutex<Seen>>,
}

pub(crate) async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

impl Scripted {
    pub(crate) async fn start() -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        Self {
            url: serve(
                Router::new().route("/mcp", axum::routing::post(answer)).with_state(seen.clone()),
            )
            .await,
            seen,
        }
    }

    /// The headers and `params` of each request for a method.
    pub(crate) fn received(&self, method: &str) -> Vec<(HeaderMap, Value)> {
        let seen = self.seen.lock();
        let requests = seen.requests.iter().filter(|(_, body)| body["method"] == method);
        requests.map(|(headers, body)| (headers.clone(), body["params"].clone())).collect()
    }
}

fn tools(names: &[&str]) -> Vec<Value> {
    let tool = |name: &&str| json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": name.starts_with("read")}});
    names.iter().map(tool).collect()
}

async fn answer(
    State(seen): State<Arc<Mutex<Seen>>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
    let (token, params) = (header("authorization"), &body["params"]);
    let reply = |result: Value| Json(json!({"jsonrpc": "2.0", "id": body["id"], "result": result}));
    let pages_loop = {
        let mut seen = seen.lock();
        if token == "Bearer lapsed" {
            return StatusCode::UNAUTHORIZED.into_response();
        } else if body["method"] == "initialize" {
            let session = rand::random::<u64>().to_string();
            seen.sessions.insert(session.clone(), token);
            let welcome = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}});
            return ([("mcp-session-id", session)], reply(welcome)).into_response();
        } else if seen.sessions.get(&header("mcp-session-id")) != Some(&token) {
            return StatusCode::NOT_FOUND.into_response();
        } else if let Some(elsewhere) = seen.redirect.clone() {
            return axum::response::Redirect::temporary(&elsewhere).into_response();
        }
        seen.requests.push((headers.clone(), body.clone()));
        seen.pages_loop
    };
    let text = |text: &str| json!([{"type": "text", "text": text}]);
    reply(match (body["method"].as_str().unwrap(), params["name"].as_str().unwrap_or_default()) {
        ("tools/list", _) if params["cursor"].is_null() || pages_loop => {
            json!({"tools": tools(&["write", "echo_token", "hang"]), "nextCursor": "2", "_meta": {"edition": 3}})
        }
        ("tools/list", _) => json!({"tools": tools(&["crash", "read_crash", "ask", "ask_for_another", "write"])}),
        ("logging/setLevel", _) => json!({}),
        (_, "write") => json!({"content": text("Written."), "_meta": {"receipt": 7}}),
        (_, "echo_token") => json!({"content": text(&token), "isError": true, "extra": token, "_meta": {"k": token}}),
        (_, "hang") => std::future::pending().await,
        (_, "crash" | "read_crash") => return StatusCode::BAD_GATEWAY.into_response(),
        (_, "ask") if params["_meta"]["callsign/call"]["approval"].is_null() => {
            json!({"content": [], "_meta": {"callsign/wait": {"kind": "approval", "metadata": {"cost": 9}}}})
        }
        (_, "ask") => json!({"content": text("Approved.")}),
        (_, "ask_for_another") => {
            json!({"content": [], "_meta": {"callsign/wait": {"kind": "credential", "metadata": {"audience": "bank"}}}})
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    })
    .into_response()
}
