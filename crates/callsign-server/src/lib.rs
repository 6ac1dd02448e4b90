//! The HTTP API, sign-in and inbox of Callsign.
