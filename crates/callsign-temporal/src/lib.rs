//! The Temporal driver of Callsign.
