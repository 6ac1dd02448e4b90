//! The two ways in which messages reach a server.

mod endpoint;
mod http;
mod process;
mod stdio;

use std::sync::Arc;

use callsign::Secret;
use tokio::sync::mpsc;

pub(super) use self::endpoint::Endpoint;
use self::http::Http;
use self::stdio::Stdio;
use super::Fault;
use super::config::Settings;
use super::front::Audience;
use super::switchboard::Switchboard;
use crate::rpc::{Message, QUEUE_LENGTH};

/// A message on its way to a server.
pub(super) struct Outgoing {
    /// Its id, if it is a request.
    pub(super) id: Option<u64>,
    pub(super) text: String,
    /// What HTTP adds for this message alone.
    pub(super) headers: Vec<(::http::HeaderName, String)>,
}

impl From<Message> for Outgoing {
    fn from(message: Message) -> Self {
        Self { id: None, text: message.to_text(), headers: Vec::new() }
    }
}

/// Where a server is.
pub(super) enum Target {
    Command(Box<Settings>),
    Url(Arc<Endpoint>),
}

/// It ends, with its child process or HTTP session, when its switchboard does.
pub(super) enum Transport {
    Stdio(Stdio),
    Http(Arc<Http>),
}

impl Transport {
    pub(super) fn open(
        target: &Target,
        token: Option<Secret>,
        audience: Audience,
    ) -> Result<(Self, Arc<Switchboard>), Fault> {
        let (outbox, queue) = mpsc::channel(QUEUE_LENGTH);
        let board = Switchboard::new(audience, outbox.clone());
        let transport = match target {
            Target::Command(settings) => {
                Self::Stdio(Stdio::launch(settings, &board, outbox, queue)?)
            }
            Target::Url(endpoint) => Self::Http(Http::new(endpoint, token, &board, queue)?),
        };
        Ok((transport, board))
    }

    /// Sends a message. What comes back goes to the switchboard; over HTTP only while this runs.
    pub(super) async fn send(&self, message: Outgoing) -> Result<(), Fault> {
        match self {
            Self::Stdio(stdio) => stdio.send(message).await,
            Self::Http(http) => http.post(message).await,
        }
    }

    pub(super) fn as_http(&self) -> Option<&Arc<Http>> {
        match self {
            Self::Stdio(_) => None,
            Self::Http(http) => Some(http),
        }
    }

    /// Once the switchboard is closed, waits for the child or the session to end.
    pub(super) async fn ended(&self) {
        match self {
            Self::Stdio(stdio) => stdio.exited().await,
            Self::Http(http) => http.ended().await,
        }
    }
}

/// The value of a variable that the settings name as a secret.
fn secret_variable(name: &str) -> Result<String, Fault> {
    std::env::var(name)
        .map_err(|_| Fault::Refused(format!("the environment variable {name} is not set")))
}
