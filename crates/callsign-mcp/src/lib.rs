//! MCP servers as Callsign tools, and Callsign tools as an MCP server.
