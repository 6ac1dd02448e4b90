//! Where requests go.

use std::sync::OnceLock;
use std::time::Duration;

use callsign::model::ModelErrorKind;
use reqwest::Client;
use url::{Host, Url};

use crate::failure::Failure;
use crate::{Api, ConfigError, ModelConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Whose server it is, as far as its address tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Vendor,
    Azure,
    Other,
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    base: Url,
    pub(crate) operator: Operator,
    /// Labels what this provider wants back, such as signed reasoning, which another would refuse.
    pub(crate) issuer: String,
    connect_timeout: Duration,
    client: OnceLock<Result<Client, String>>,
}

impl Endpoint {
    pub(crate) fn new(config: &ModelConfig) -> Result<Self, ConfigError> {
        let vendor = config.api.vendor();
        let base = Url::parse(config.base_url.as_deref().unwrap_or(vendor.base_url))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                ConfigError::new("base_url", "must be a URL that starts with http:// or https://")
            })?;
        if !base.username().is_empty() || base.password().is_some() {
            return Err(ConfigError::new(
                "base_url",
                "must not hold a user name or password: use `api_key_env`",
            ));
        }
        let is_openai = matches!(config.api, Api::OpenAiChat | Api::OpenAiResponses);
        if config.api_version.is_some() && !(is_openai && config.base_url.is_some()) {
            return Err(ConfigError::new(
                "api_version",
                "is for Azure: it needs an OpenAI `api` and a `base_url`",
            ));
        }
        let host = base.host_str().unwrap_or_default();
        let on_azure =
            [".azure.com", ".azure.us", ".azure.cn"].iter().any(|suffix| host.ends_with(suffix));
        let operator = if is_openai && (on_azure || config.api_version.is_some()) {
            Operator::Azure
        } else if Url::parse(vendor.base_url).is_ok_and(|url| url.origin() == base.origin()) {
            Operator::Vendor
        } else {
            Operator::Other
        };
        Ok(Self {
            issuer: format!("{}@{host}", config.api),
            base: joined(&base, version_path(&base, config, operator)),
            operator,
            connect_timeout: config.connect_timeout.unwrap_or(CONNECT_TIMEOUT),
            client: OnceLock::new(),
        })
    }

    pub(crate) fn server(&self) -> Option<(&str, u16)> {
        self.base.host_str().zip(self.base.port_or_known_default())
    }

    /// The address for messages: without its query, which may hold a key.
    pub(crate) fn address(&self) -> String {
        self.base.origin().ascii_serialization() + self.base.path()
    }

    pub(crate) fn turn_url(&self, config: &ModelConfig, stream: bool) -> Url {
        let model = config.model.as_str();
        match config.api {
            Api::OpenAiChat
                if config.api_version.is_some() && !self.base.path().contains("/deployments/") =>
            {
                self.url(config, &["deployments", model, "chat", "completions"])
            }
            Api::OpenAiChat => self.url(config, &["chat", "completions"]),
            Api::OpenAiResponses => self.url(config, &["responses"]),
            Api::Anthropic => self.url(config, &["messages"]),
            Api::Gemini => {
                let (collection, model) = model.split_once('/').unwrap_or(("models", model));
                let method = if stream { "streamGenerateContent" } else { "generateContent" };
                let mut url = self.url(config, &[collection, &format!("{model}:{method}")]);
                if stream {
                    url.query_pairs_mut().append_pair("alt", "sse");
                }
                url
            }
        }
    }

    pub(crate) fn url(&self, config: &ModelConfig, path: &[&str]) -> Url {
        let mut url = joined(&self.base, path);
        if let Some(version) = &config.api_version {
            url.query_pairs_mut().append_pair("api-version", version);
        }
        url
    }

    /// Made at first use, because reading the system's certificates takes a while.
    pub(crate) fn client(&self) -> Result<&Client, Failure> {
        let client = self.client.get_or_init(|| {
            let mut builder = Client::builder()
                .user_agent(concat!("callsign/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(self.connect_timeout);
            if self.base.scheme() == "http" && self.is_loopback() {
                builder = builder.no_proxy().tls_certs_only([]);
            }
            builder.build().map_err(|error| callsign::internal::error_chain(&error))
        });
        client.as_ref().map_err(|cause| {
            Failure::new(ModelErrorKind::Unreachable, format!("no HTTP client: {cause}"))
        })
    }

    fn is_loopback(&self) -> bool {
        self.base.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
    }
}

/// What the vendors' SDKs put after a base URL, where this one lacks it.
fn version_path(base: &Url, config: &ModelConfig, operator: Operator) -> &'static [&'static str] {
    let last = base.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    match (config.api, operator, last) {
        (_, Operator::Azure, "") if config.api_version.is_some() => &["openai"],
        (_, Operator::Azure, "") => &["openai", "v1"],
        (_, _, last) if last.starts_with("v1") => &[],
        (Api::Gemini, ..) => &["v1beta"],
        (Api::Anthropic, ..) | (_, Operator::Vendor, "") => &["v1"],
        _ => &[],
    }
}

fn joined(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}
