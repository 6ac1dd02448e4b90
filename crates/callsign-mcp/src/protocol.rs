//! The names and versions of MCP, and of Callsign's additions to it.

use serde_json::json;

use crate::rpc::Object;

/// The stateless revision.
pub(crate) const MODERN: &str = "2026-07-28";
/// The revisions that open with `initialize`, newest first.
pub(crate) const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// The extension under which a call may answer with a task.
pub(crate) const TASKS: &str = "io.modelcontextprotocol/tasks";
/// The tool with which a client collects the result of a call that had to wait.
pub(crate) const WAIT_TOOL: &str = "callsign_wait";

/// Keys of `_meta`.
pub(crate) mod meta {
    pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
    pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
    pub(crate) const TRACE_PARENT: &str = "traceparent";
    /// In a request, the call that makes it; in a result, the call that was recorded.
    pub(crate) const CALL: &str = "callsign/call";
    /// In a result, a request to wait.
    pub(crate) const WAIT: &str = "callsign/wait";
}

/// Methods that more than one module names.
pub(crate) mod method {
    pub(crate) const CALL: &str = "tools/call";
    pub(crate) const CANCELLED: &str = "notifications/cancelled";
    pub(crate) const ELICIT: &str = "elicitation/create";
    pub(crate) const LISTEN: &str = "subscriptions/listen";
    pub(crate) const LOG: &str = "notifications/message";
    pub(crate) const PROGRESS: &str = "notifications/progress";
    pub(crate) const SET_LOG_LEVEL: &str = "logging/setLevel";
    pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
}

/// The lists that can change, each with its key in a subscription's filter.
pub(crate) const LISTS: [(&str, &str); 3] = [
    ("tools", "toolsListChanged"),
    ("prompts", "promptsListChanged"),
    ("resources", "resourcesListChanged"),
];

/// What Callsign calls itself.
pub(crate) fn implementation() -> callsign::Json {
    json!({"name": "callsign", "version": env!("CARGO_PKG_VERSION")}).into()
}

/// The id of the task that a result announces in place of an outcome, in either era.
pub(crate) fn announced_task(result: &Object) -> Option<String> {
    match result.text("resultType").as_deref() {
        Some("task") => result.text("taskId"),
        _ if result.has("content") => None,
        _ => result.object("task").text("taskId"),
    }
}
