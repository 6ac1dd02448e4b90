//! Tests against real Temporal and Postgres servers.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "tests")]

#[path = "../../../callsign/tests/it/behaviour/mod.rs"]
mod behaviour;
mod driver;
mod workflows;
