//! Model providers for Callsign.
