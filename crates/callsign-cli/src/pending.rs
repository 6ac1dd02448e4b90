//! Refuses `[servers]` until `callsign-mcp` has its client.

use callsign::{AnyTool, BoxError, Context, Toolset};

#[derive(Debug, Clone, serde::Deserialize)]
pub(crate) struct ServerConfig {}

impl ServerConfig {
    pub(crate) fn relative_to(self, _: &std::path::Path) -> Self {
        self
    }
}

#[derive(Debug, Clone)]
pub(crate) struct McpServer;

impl McpServer {
    pub(crate) fn new(_: &str, _: ServerConfig) -> Result<Self, &'static str> {
        Err("this build has no MCP client")
    }

    pub(crate) async fn close(&self) {}
}

impl Toolset for McpServer {
    async fn tools(&self, _: &Context) -> Result<Vec<AnyTool>, BoxError> {
        Err("this build has no MCP client".into())
    }
}
