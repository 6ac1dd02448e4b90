//! Document search for Callsign agents, and its scoring.
