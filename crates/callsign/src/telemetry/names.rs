//! Every name that spans and metrics use.
//!
//! The `gen_ai.*` ones have Development status. They follow OpenTelemetry's GenAI conventions as
//! `opentelemetry-util-genai` 1.3b0 has them, except the memory operations, which are a proposal.
//! Agent 365's follow `microsoft-agents-a365-observability-core` 2.0.0.

pub(super) const SCOPE: &str = "callsign";

pub(super) const EXECUTE_TOOL: &str = "execute_tool";
pub(super) const INVOKE_AGENT: &str = "invoke_agent";
pub(super) const INVOKE_WORKFLOW: &str = "invoke_workflow";
pub(super) const CHAT: &str = "chat";
pub(crate) const SEARCH_MEMORY: &str = "search_memory";
pub(crate) const CREATE_MEMORY: &str = "create_memory";
pub(super) const SUBMIT: &str = "submit_calls";

pub(super) const OPERATION: &str = "gen_ai.operation.name";
pub(super) const PROVIDER: &str = "gen_ai.provider.name";
pub(super) const CONVERSATION_ID: &str = "gen_ai.conversation.id";
pub(super) const WORKFLOW_NAME: &str = "gen_ai.workflow.name";
pub(super) const AGENT_NAME: &str = "gen_ai.agent.name";
pub(super) const AGENT_ID: &str = "gen_ai.agent.id";
pub(super) const AGENT_DESCRIPTION: &str = "gen_ai.agent.description";
pub(super) const AGENT_VERSION: &str = "gen_ai.agent.version";
pub(super) const TOOL_NAME: &str = "gen_ai.tool.name";
pub(super) const TOOL_TYPE: &str = "gen_ai.tool.type";
pub(super) const TOOL_DESCRIPTION: &str = "gen_ai.tool.description";
pub(super) const TOOL_CALL_ID: &str = "gen_ai.tool.call.id";
pub(super) const TOOL_ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub(super) const TOOL_RESULT: &str = "gen_ai.tool.call.result";
pub(super) const REQUEST_MODEL: &str = "gen_ai.request.model";
pub(super) const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub(super) const RESPONSE_ID: &str = "gen_ai.response.id";
pub(super) const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
pub(super) const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub(super) const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub(super) const CACHE_READ_TOKENS: &str = "gen_ai.usage.cache_read.input_tokens";
pub(super) const CACHE_WRITE_TOKENS: &str = "gen_ai.usage.cache_write.input_tokens";
pub(super) const TOKEN_TYPE: &str = "gen_ai.token.type";

pub(super) const ERROR_TYPE: &str = "error.type";
pub(super) const SERVER_ADDRESS: &str = "server.address";
pub(super) const SERVER_PORT: &str = "server.port";
pub(super) const CLIENT_ADDRESS: &str = "client.address";
pub(super) const USER_ID: &str = "user.id";
pub(super) const USER_NAME: &str = "user.name";
pub(super) const USER_EMAIL: &str = "user.email";

pub(super) const RUN_ID: &str = "callsign.run.id";
pub(super) const RUN_STATE: &str = "callsign.run.state";
pub(super) const CALL_ID: &str = "callsign.call.id";
pub(super) const CALL_TOOL: &str = "callsign.call.tool";
pub(super) const CALL_STATE: &str = "callsign.call.state";
pub(super) const CALL_ATTEMPT: &str = "callsign.call.attempt";
pub(super) const WAIT_KIND: &str = "callsign.wait.kind";
pub(super) const CHANNEL: &str = "callsign.channel.name";
pub(super) const CHANNEL_LINK: &str = "callsign.channel.link";

pub(super) const A365_CHANNEL: &str = "microsoft.channel.name";
pub(super) const A365_CHANNEL_LINK: &str = "microsoft.channel.link";
pub(super) const A365_TENANT: &str = "microsoft.tenant.id";
pub(super) const A365_AGENT_USER_ID: &str = "microsoft.agent.user.id";
pub(super) const A365_AGENT_USER_EMAIL: &str = "microsoft.agent.user.email";
pub(super) const A365_BLUEPRINT: &str = "microsoft.a365.agent.blueprint.id";
pub(super) const A365_PLATFORM: &str = "microsoft.a365.agent.platform.id";
pub(super) const A365_AGENT_TYPE: &str = "gen_ai.agent.type";
pub(super) const A365_ICON: &str = "gen_ai.agent365.icon_uri";
pub(super) const A365_CANCELLED: &str = "TaskCanceledException";

pub(super) const WORKFLOW_DURATION: &str = "gen_ai.invoke_workflow.duration";
pub(super) const TOOL_DURATION: &str = "gen_ai.execute_tool.duration";
pub(super) const AGENT_DURATION: &str = "gen_ai.invoke_agent.duration";
pub(super) const MODEL_DURATION: &str = "gen_ai.client.operation.duration";
pub(super) const TOKEN_USAGE: &str = "gen_ai.client.token.usage";
pub(super) const WAIT_DURATION: &str = "callsign.wait.duration";
