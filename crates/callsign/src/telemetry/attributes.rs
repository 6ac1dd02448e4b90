//! Turns details into attributes.

use opentelemetry::KeyValue;

use super::{AgentDetails, RequestDetails, UserDetails, names};

pub(super) struct Attributes {
    pub(super) list: Vec<KeyValue>,
    agent_365: bool,
}

impl Attributes {
    pub(super) fn new(operation: &'static str, agent_365: bool) -> Self {
        Self { list: vec![KeyValue::new(names::OPERATION, operation)], agent_365 }
    }

    /// Adds an attribute, unless it is missing or empty.
    pub(super) fn text(mut self, key: &'static str, value: Option<&str>) -> Self {
        self.list.extend(
            value
                .filter(|value| !value.is_empty())
                .map(|value| KeyValue::new(key, value.to_owned())),
        );
        self
    }

    pub(super) fn server(mut self, server: Option<(&str, u16)>) -> Self {
        let port = server.map(|(_, port)| port).filter(|&port| !(self.agent_365 && port == 443));
        self.list.extend(port.map(|port| KeyValue::new(names::SERVER_PORT, i64::from(port))));
        self.text(names::SERVER_ADDRESS, server.map(|(host, _)| host))
    }

    pub(super) fn agent(self, agent: Option<&AgentDetails>) -> Self {
        let Some(agent) = agent else { return self };
        let standard = self
            .text(names::AGENT_NAME, agent.name.as_deref())
            .text(names::AGENT_ID, agent.id.as_deref())
            .text(names::AGENT_DESCRIPTION, agent.description.as_deref())
            .text(names::AGENT_VERSION, agent.version.as_deref())
            .text(names::PROVIDER, agent.provider.as_deref());
        if !standard.agent_365 {
            return standard;
        }
        standard
            .text(names::A365_TENANT, agent.tenant_id.as_deref())
            .text(names::A365_AGENT_USER_ID, agent.user_id.as_deref())
            .text(names::A365_AGENT_USER_EMAIL, agent.user_email.as_deref())
            .text(names::A365_BLUEPRINT, agent.blueprint_id.as_deref())
            .text(names::A365_AGENT_TYPE, agent.agent_type.as_deref())
            .text(names::A365_ICON, agent.icon_uri.as_deref())
            .text(names::A365_PLATFORM, agent.platform_id.as_deref())
    }

    pub(super) fn request(self, request: Option<&RequestDetails>) -> Self {
        let Some(request) = request else { return self };
        let (channel, link) = match self.agent_365 {
            true => (names::A365_CHANNEL, names::A365_CHANNEL_LINK),
            false => (names::CHANNEL, names::CHANNEL_LINK),
        };
        self.text(names::CONVERSATION_ID, request.conversation_id.as_deref())
            .text(channel, request.channel.as_deref())
            .text(link, request.channel_link.as_deref())
    }

    pub(super) fn user(self, user: Option<&UserDetails>) -> Self {
        let Some(user) = user else { return self };
        self.text(names::USER_ID, user.id.as_deref())
            .text(names::USER_NAME, user.name.as_deref())
            .text(names::USER_EMAIL, user.email.as_deref())
            .text(names::CLIENT_ADDRESS, user.address.map(|address| address.to_string()).as_deref())
    }
}
