//! The tool that stands in for those of a toolset that lists nothing without a credential.
//!
//! A model cannot call a tool that it has not been offered, and so could never make the call that
//! asks the user to sign in. It is offered this one in their place.

use std::sync::LazyLock;

use crate::{AnyTool, Call, Output, Reply, ToolDefinition, Wait, tool_fn};

/// What the qualified name of such a tool starts with.
pub const CONNECT_PREFIX: &str = "callsign.connect_";

/// A toolset's error that a credential would cure.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CredentialNeeded {
    /// The credential's audience.
    pub audience: String,
    /// The error in words.
    pub message: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

fn stand_in(audience: &str, reply: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> AnyTool {
    let description = format!(
        "Asks the user to connect their {audience} account. Call it if you need that service: its tools are offered only afterwards."
    );
    let call = move |call: Call, NoArguments {}| std::future::ready(reply(&call));
    let describe = |tool: ToolDefinition| tool.with_server("callsign").with_read_only(true);
    tool_fn(format!("connect_{audience}"), description, call).map_definition(describe).built_in()
}

/// The tool while the credential is missing: its call waits for that.
pub(super) fn asking(audience: &str) -> AnyTool {
    let wait = Wait::credential(audience);
    stand_in(audience, move |call| call.asking_its_user(wait.clone()).into())
}

/// What a waiting call of such a tool meets once the credential is no longer missing.
pub(super) fn connected(qualified: &str, all_are_listed: bool) -> Option<&'static AnyTool> {
    fn saying(text: &'static str) -> AnyTool {
        stand_in("account", move |_| Output::new(text).into())
    }
    static ALL: LazyLock<AnyTool> =
        LazyLock::new(|| saying("Connected. The tools are available now."));
    static SOME: LazyLock<AnyTool> =
        LazyLock::new(|| saying("Connected, but some tools are unavailable now."));
    qualified.starts_with(CONNECT_PREFIX).then(|| if all_are_listed { &*ALL } else { &*SOME })
}
