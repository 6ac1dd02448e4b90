//! The providers against scripted servers, captured traffic and llama.cpp.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod answers;
mod chat;
mod context;
mod faults;
mod provider_contract;
mod provider_schemas;
mod provider_settings;
mod provider_signatures;
mod provider_traffic;
mod runs;
mod server;
mod support;
