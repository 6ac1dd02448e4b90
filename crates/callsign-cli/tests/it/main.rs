//! Runs the binary as a user would.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "helpers fail as tests do"
)]

mod config;
mod gateway;
mod retrieval;
mod secrets;
mod serve;
mod store;
mod support;
