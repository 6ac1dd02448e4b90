//! SQLite and Postgres ledgers for Callsign.
