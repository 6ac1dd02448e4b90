//! `callsign.toml`.

mod agents;
mod limits;
mod rules;
mod source;
mod values;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use callsign::ledger::Mask;
use callsign::rules::Action;
use callsign::telemetry::{RequestDetails, Telemetry, UserDetails};
use callsign::{Context, Limits};
use callsign_mcp::ServerConfig;
use callsign_models::ModelConfig;
use serde::Deserialize;

pub(crate) use self::agents::{AgentSection, MemorySection, TeamKind, TeamSection, ToolSection};
use self::limits::LimitsSection;
use self::rules::RuleSection;
use self::source::Source;
pub(crate) use self::values::Values;
use crate::commands::{gateway, retrieval, secrets, serve, temporal};
use crate::error::{Error, Result};
use crate::system;

/// The config that is read from the working directory when none is named.
pub(crate) const FILE_NAME: &str = "callsign.toml";

/// The owner of the runs that are started with no config.
const NO_FILE_OWNER: &str = "callsign";

/// The whole file. Loading it checks keys and types, and wiring it checks the rest.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    name: Option<String>,
    default_action: Option<Action>,
    mask: Vec<String>,
    store: StoreSection,
    pub(crate) models: BTreeMap<String, ModelConfig>,
    pub(crate) servers: BTreeMap<String, ServerConfig>,
    pub(crate) tools: BTreeMap<String, ToolSection>,
    pub(crate) indexes: BTreeMap<String, retrieval::IndexSection>,
    pub(crate) agents: BTreeMap<String, AgentSection>,
    pub(crate) teams: BTreeMap<String, TeamSection>,
    rules: Vec<RuleSection>,
    limits: LimitsSection,
    context: Values,
    telemetry: TelemetrySection,
    pub(crate) credentials: BTreeMap<String, secrets::CredentialSection>,
    pub(crate) vault: secrets::VaultSection,
    pub(crate) gateway: gateway::GatewaySection,
    pub(crate) server: serve::ServerSection,
    pub(crate) webhooks: Vec<serve::WebhookSection>,
    pub(crate) temporal: Option<temporal::TemporalSection>,
    #[serde(skip)]
    source: Option<Source>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StoreSection {
    url: Option<String>,
    url_env: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TelemetrySection {
    content: bool,
    agent_365: bool,
    request: Option<RequestDetails>,
    user: Option<UserDetails>,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let config = Self { source: None, ..source.parse()? };
        source.refuse_swallowed_keys()?;
        Ok(Self { source: Some(source), ..config })
    }

    /// The file's path as it was given, if there is a file.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.source.as_ref().map(Source::path)
    }

    /// The folder to which the config's paths are relative.
    pub(crate) fn directory(&self) -> &Path {
        self.source
            .as_ref()
            .and_then(|source| source.canonical_path().parent())
            .unwrap_or(Path::new("."))
    }

    /// Whose runs these are: the config's `name`, or else its path.
    pub(crate) fn owner(&self) -> String {
        let path = || Some(self.source.as_ref()?.canonical_path().display().to_string());
        self.name.clone().or_else(path).unwrap_or_else(|| NO_FILE_OWNER.to_owned())
    }

    /// An error that names the file, the line and the key. An array's items are counted from `"0"`.
    pub(crate) fn fault(&self, key: &[&str], problem: impl Display) -> Error {
        match &self.source {
            Some(source) => source.fault(key, problem),
            None => Error::usage(format!("{}: {problem}", key.join("."))),
        }
    }

    /// The line on which a key is written.
    pub(crate) fn line(&self, key: &[&str]) -> Option<usize> {
        self.source.as_ref()?.line_of(key)
    }

    /// The fault that `key` names a `kind` of thing, such as a model, that is not among the `known`.
    pub(crate) fn unknown<'a>(
        &self,
        key: &[&str],
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a String>,
    ) -> Error {
        let known: Vec<&str> = known.into_iter().map(String::as_str).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        self.fault(key, format!("there is no {kind} named {name:?} (the config has {known})"))
    }

    pub(crate) fn store_url(&self) -> Result<Option<String>> {
        let fault = |problem: &str| self.fault(&["store", "url_env"], problem);
        let url = match (&self.store.url, &self.store.url_env) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(fault("`url` names the ledger too: keep one")),
            (Some(url), None) => url.clone(),
            (None, Some(name)) => {
                system::variable(name).ok_or_else(|| fault("that variable is not set"))?
            }
        };
        match url.strip_prefix("sqlite://").filter(|path| !["", ":memory:"].contains(path)) {
            Some(path) => sqlite_url(&self.path(path)).map(Some),
            None => Ok(Some(url)),
        }
    }

    /// A path that the config gives: relative to the file, or with `~/` to the user's home.
    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let at_home =
            path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        at_home.unwrap_or_else(|| self.directory().join(path))
    }

    /// The argument fields that lists, exports and spans hide.
    pub(crate) fn mask(&self) -> Mask {
        Mask::new(&self.mask)
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits.over(Limits::new())
    }

    pub(crate) fn telemetry(&self) -> Telemetry {
        let TelemetrySection { content, agent_365, .. } = self.telemetry;
        Telemetry::new().with_content(content).with_agent_365(agent_365).with_mask(self.mask())
    }

    /// What every run's context holds, beneath its own.
    pub(crate) fn context(&self) -> Context {
        let values = self.context.0.iter();
        let context = values
            .fold(Context::new(), |context, (key, value)| context.with_value(key, value.clone()));
        let context =
            self.telemetry.request.iter().cloned().fold(context, Context::with_request_details);
        self.telemetry.user.iter().cloned().fold(context, Context::with_user_details)
    }
}

/// The URL of the SQLite ledger in a file.
pub(crate) fn sqlite_url(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .ok_or_else(|| Error::usage(format!("the path {} is not UTF-8", path.display())))?;
    Ok(format!("sqlite://{text}"))
}
