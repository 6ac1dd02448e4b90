//! One request of a client's, with the two eras' differences taken out and put back.

use std::sync::{Arc, OnceLock};

use callsign::{Context, Json, Metadata, Principal};
use serde_json::json;

use super::Shared;
use super::peer::{Outlet, Peer, Stop};
use crate::protocol::{LEGACY, MODERN, TASKS, meta, method};
use crate::rpc::{Object, Outcome, RpcError};

/// The methods whose modern results say how they may be cached.
const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

pub(super) struct Exchange {
    pub(super) peer: Arc<Peer>,
    /// Where what belongs to this request goes.
    pub(super) outlet: Outlet,
    pub(super) id: Json,
    pub(super) method: String,
    /// Less `_meta`, and less what belongs to a retry.
    pub(super) params: Object,
    /// What may be passed on of `_meta`.
    pub(super) meta: Object,
    /// The client's `callsign/call`. None of it is believed unless `is_trusted`.
    pub(super) claims: Object,
    pub(super) is_trusted: bool,
    /// Who is signed in, whoever the call is said to serve.
    pub(super) signed_in: Principal,
    pub(super) context: Context,
    pub(super) is_modern: bool,
    pub(super) capabilities: Object,
    pub(super) log_level: Option<Json>,
    pub(super) progress_token: Option<Json>,
    pub(super) request_state: Option<String>,
    pub(super) input_responses: Object,
    /// Whether it came after the gateway had begun to shut down.
    pub(super) is_late: bool,
    pub(super) stop: OnceLock<Stop>,
}

/// A request as a transport hands it over.
pub(super) struct Incoming {
    pub(super) id: Json,
    pub(super) method: String,
    pub(super) params: Object,
    pub(super) context: Context,
    pub(super) outlet: Outlet,
}

pub(super) fn supported_versions() -> Vec<&'static str> {
    [MODERN].into_iter().chain(LEGACY).collect()
}

pub(super) fn unsupported_version(requested: &str) -> RpcError {
    RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version")
        .with_data(json!({"supported": supported_versions(), "requested": requested}))
}

impl Exchange {
    pub(super) fn new(
        peer: Arc<Peer>,
        incoming: Incoming,
        shared: &Shared,
    ) -> Result<Self, RpcError> {
        let Incoming { id, method, mut params, context, outlet } = incoming;
        let mut fields: Object = params.take("_meta").unwrap_or_default();
        let (version, declared) = (fields.remove(meta::VERSION), fields.take(meta::CAPABILITIES));
        let level = fields.remove(meta::LOG_LEVEL);
        let is_modern = version.is_some() && method != "initialize";
        let (capabilities, log_level) = match version.filter(|_| is_modern) {
            Some(version) if version.to_text() != MODERN => {
                return Err(unsupported_version(&version.to_text()));
            }
            Some(_) => {
                let missing = || {
                    RpcError::invalid_params(format_args!("`_meta` needs {}", meta::CAPABILITIES))
                };
                (declared.ok_or_else(missing)?, level)
            }
            None => (peer.capabilities(), Some(peer.log_level())),
        };
        fields.remove(meta::CLIENT_INFO);
        let claims: Object = fields.take(meta::CALL).unwrap_or_default();
        let signed_in = context.principal().clone();
        let is_trusted = signed_in
            .user()
            .is_some_and(|user| shared.config.trusted_peers.iter().any(|peer| peer == user));
        let mut context = believe(context, &claims, is_trusted)?;
        if let Some(parent) = fields.text(meta::TRACE_PARENT).and_then(|text| text.parse().ok()) {
            context = context.with_trace_parent(parent);
        }
        Ok(Self {
            progress_token: fields.remove(meta::PROGRESS_TOKEN),
            request_state: params.take("requestState"),
            input_responses: params.take("inputResponses").unwrap_or_default(),
            meta: fields,
            is_late: shared.closing.is_cancelled(),
            stop: OnceLock::new(),
            peer,
            outlet,
            id,
            method,
            params,
            claims,
            is_trusted,
            signed_in,
            context,
            is_modern,
            capabilities,
            log_level,
        })
    }

    /// A parameter that must be a string.
    pub(super) fn required(&self, key: &str) -> Result<String, RpcError> {
        self.params
            .text(key)
            .ok_or_else(|| RpcError::invalid_params(format_args!("`{key}` must be a string")))
    }

    /// The id of the other Callsign's call that makes this request, if one does.
    pub(super) fn calling_call(&self) -> Option<callsign::CallId> {
        self.claims.read("id")
    }

    /// Whether the client may see a call of this principal's.
    pub(super) fn may_see(&self, principal: &Principal) -> bool {
        principal == self.context.principal()
            || (self.is_trusted && speaks_for(&self.signed_in, principal))
    }

    pub(super) fn takes_tasks(&self) -> bool {
        self.is_modern && self.capabilities.object("extensions").has(TASKS)
    }

    /// Whether the client declared that it can answer this question.
    pub(super) fn can_answer(&self, question: &str, params: &Object) -> bool {
        match question {
            method::ELICIT => {
                self.capabilities.read::<Object>("elicitation").is_some_and(|modes| {
                    let mode = params.text("mode").unwrap_or_else(|| "form".to_owned());
                    modes.has(&mode) || (mode == "form" && !modes.has("url"))
                })
            }
            "sampling/createMessage" => self.capabilities.has("sampling"),
            "roots/list" => self.capabilities.has("roots"),
            _ => !self.is_modern,
        }
    }

    /// Gives an outcome the form of the client's era.
    pub(super) fn dress(&self, outcome: Outcome, server_info: impl FnOnce() -> Json) -> Outcome {
        let mut result = outcome.map_err(|error| match error.code() {
            Some(RpcError::RESOURCE_NOT_FOUND) if self.is_modern => {
                RpcError(error.0.with("code", RpcError::INVALID_PARAMS))
            }
            _ => error,
        })?;
        let is_cacheable = CACHEABLE.contains(&&*self.method) && !result.has("resultType");
        if self.is_modern {
            let cache = [("ttlMs", Json::from(0)), ("cacheScope", "private".into())];
            for (key, value) in cache
                .into_iter()
                .filter(|_| is_cacheable)
                .chain([("resultType", "complete".into())])
            {
                if !result.has(key) {
                    result.set(key, value);
                }
            }
            result.edit("_meta", |fields| fields.set(meta::SERVER_INFO, server_info()));
        } else if is_cacheable {
            result.remove("ttlMs");
            result.remove("cacheScope");
        } else if result
            .get("structuredContent")
            .is_some_and(|value| !value.as_str().starts_with(['{', 'n']))
        {
            result.remove("structuredContent");
        }
        Ok(result)
    }
}

/// A peer that is in a tenant speaks only for that tenant.
fn speaks_for(peer: &Principal, principal: &Principal) -> bool {
    peer.tenant().is_none_or(|tenant| principal.tenant() == Some(tenant))
}

/// Lays what a client says of its call over the context that its sign-in gave it.
fn believe(mut context: Context, claims: &Object, is_trusted: bool) -> Result<Context, RpcError> {
    if let Some(mut principal) = claims.read::<Principal>("principal").filter(|_| is_trusted) {
        if let (None, Some(tenant)) = (principal.tenant(), context.principal().tenant()) {
            principal = principal.with_tenant(tenant);
        }
        if !speaks_for(context.principal(), &principal) {
            return Err(RpcError::invalid_params(
                "the principal is in another tenant than the client",
            ));
        }
        context = context.with_principal(principal);
    }
    for (key, value) in claims.read::<Metadata>("context").unwrap_or_default() {
        // The operator's own values win, even over a trusted peer's.
        context = match is_trusted && context.values().get(&key).is_none() {
            true => context.with_value(key, value),
            false => context.with_untrusted_value(key, value),
        };
    }
    Ok(context)
}
