//! Stored and exchanged credentials for Callsign.
