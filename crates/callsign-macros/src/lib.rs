//! The tool attribute of Callsign.
