//! Tests of the library through its public API.

#![allow(clippy::unwrap_used, clippy::panic)]

mod behaviour;
mod cancelling;
mod context;
mod credentials;
mod driver;
mod faults;
mod interleavings;
mod macros;
mod rules;
mod streaming;
mod submitting;
mod telemetry;
