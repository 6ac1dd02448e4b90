//! A service that keeps its own model loop, and hands each turn's calls to Callsign.
//!
//! Its orders are in a database of its own, through `sqlx`. A refund waits for approval, also across
//! a restart.
//!
//! ```text
//! cargo run -p callsign-store --example own_loop -- DIRECTORY
//! ```

use std::path::Path;

use axum::extract::{Path as Id, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use callsign::model::{OfferedTool, ToolCall};
use callsign::{
    Answer, BoxError, Call, CallId, CallRecord, Context, Output, Reply, Runtime, ToolError, Wait,
    tool,
};
use serde::Deserialize;
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;

/// Refunds an order.
#[tool]
async fn refund(call: Call, order: i64, cents: i64) -> Result<Reply, ToolError> {
    if call.approval().is_none() {
        return Ok(Wait::approval().with_metadata("cents", cents).into());
    }
    let pool = call.context().dependency::<SqlitePool>().ok_or("there is no database")?;
    let insert = sqlx::query("INSERT INTO refunds VALUES (?, ?, ?)");
    let done = insert.bind(call.id().to_string()).bind(order).bind(cents).execute(pool).await?;
    Ok(Output::new("Refunded.").with_metadata("refund", done.last_insert_rowid()).into())
}

/// The tools to tell your model of.
async fn tools(State(runtime): State<Runtime>) -> Json<Vec<OfferedTool>> {
    Json(runtime.tools(&Context::new()).await)
}

#[derive(Deserialize)]
struct Turn {
    /// Makes the request safe to send again.
    key: String,
    calls: Vec<ModelCall>,
}

#[derive(Deserialize)]
struct ModelCall {
    id: String,
    name: String,
    arguments: String,
}

/// Runs the calls that your model made. Each comes back with its output, or with what it waits for.
async fn turn(
    State(runtime): State<Runtime>,
    Json(turn): Json<Turn>,
) -> Result<Json<Vec<CallRecord>>, Refusal> {
    let call =
        |call: ModelCall| ToolCall::new(call.name, call.arguments).with_provider_call_id(call.id);
    let run = runtime.submit(turn.calls.into_iter().map(call)).idempotency_key(turn.key).await?;
    Ok(Json(run.calls().to_vec()))
}

/// Approves a call and goes on with its turn. A real service checks who is asking.
async fn approve(
    State(runtime): State<Runtime>,
    Id(call): Id<CallId>,
) -> Result<Json<Vec<CallRecord>>, Refusal> {
    let call = runtime.ledger().answer(call, Answer::approve()).await?;
    let run = runtime.resume(call.run_id()).wait_if_busy().await?;
    Ok(Json(run.calls().to_vec()))
}

struct Refusal(String);

impl<E: std::error::Error> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, self.0).into_response()
    }
}

pub(crate) async fn serve(directory: &Path) -> Result<(), BoxError> {
    let ledger = callsign_store::open_file(directory.join("ledger.db")).await?;
    let shop =
        SqliteConnectOptions::new().filename(directory.join("shop.db")).create_if_missing(true);
    let pool = SqlitePool::connect_with(shop).await?;
    sqlx::query("CREATE TABLE IF NOT EXISTS refunds (call, order_id, cents)")
        .execute(&pool)
        .await?;

    let context = Context::new().with_dependency(pool);
    let runtime =
        Runtime::builder("shop").ledger(ledger).tool(refund()).context(context).build()?;
    let routes = Router::new()
        .route("/tools", get(tools))
        .route("/turns", post(turn))
        .route("/calls/{call}/approve", post(approve));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("ready http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes.with_state(runtime)).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    serve(std::env::args_os().nth(1).ok_or("usage: own_loop DIRECTORY")?.as_ref()).await
}
