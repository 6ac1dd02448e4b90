//! The server, as its clients see it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail the test that calls them")]
#![allow(dead_code, reason = "the tests are not all here yet")]

mod inbox;
mod oidc;
mod support;
