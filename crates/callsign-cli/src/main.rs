//! The `callsign` binary.

fn main() {}
