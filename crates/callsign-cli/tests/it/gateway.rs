//! `wrap` and `mcp`.
