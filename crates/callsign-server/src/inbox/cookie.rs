//! The cookies of a session, and of a journey to an authorization server.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::view::text;
use crate::app::App;
use crate::auth::oidc::Journey;
use crate::auth::{Digest, random_token};
use crate::error::ApiError;

const JOURNEY_LIFE: Duration = Duration::from_secs(600);

/// A `Set-Cookie` header, as a part of a response.
pub(super) type SetCookie = axum::response::AppendHeaders<[(HeaderName, String); 1]>;

pub(super) struct Cookie {
    name: String,
    secure: bool,
}

impl Cookie {
    /// A browser shares cookies between ports, so the name tells the servers of one host apart.
    /// Over HTTPS its prefix keeps other hosts from setting it.
    pub(super) fn new(app: &App, purpose: &str) -> Self {
        let secure = app.url.starts_with("https:");
        let prefix = if secure { "__Host-" } else { "" };
        Self {
            name: format!("{prefix}callsign-{purpose}-{:.8}", Digest::of(&app.url).as_str()),
            secure,
        }
    }

    pub(super) fn get<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        // Another program's cookie on this host need not be text.
        let lines = headers.get_all(header::COOKIE).iter();
        (lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';')))
            .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
            .find_map(|(name, value)| (name == self.name).then_some(value))
    }

    pub(super) fn set(&self, value: &str, life: Duration) -> SetCookie {
        let (name, seconds, secure) =
            (&self.name, life.as_secs(), if self.secure { "; Secure" } else { "" });
        let line =
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        axum::response::AppendHeaders([(header::SET_COOKIE, line)])
    }

    pub(super) fn clear(&self) -> SetCookie {
        self.set("", Duration::ZERO)
    }

    /// Begins a journey, and has the browser keep it with a note for its return.
    pub(super) fn depart(&self, note: &str) -> (Journey, SetCookie) {
        let secret = random_token();
        let cookie = self.set(&format!("{secret}.{}", URL_SAFE_NO_PAD.encode(note)), JOURNEY_LIFE);
        (Journey(secret.into()), cookie)
    }

    /// The journey that an answer ends, and its note, if it began in this browser.
    pub(super) fn arrive(
        &self,
        headers: &HeaderMap,
        answer: &Callback,
    ) -> Result<(Journey, String), ApiError> {
        let kept = self.get(headers).and_then(|value| {
            let (secret, note) = value.split_once('.')?;
            Some((
                Journey(secret.into()),
                String::from_utf8(URL_SAFE_NO_PAD.decode(note).ok()?).ok()?,
            ))
        });
        let stray = || {
            ApiError::invalid("this sign-in began in another browser or too long ago: start again")
        };
        kept.filter(|(journey, _)| Digest::of(journey.state()) == Digest::of(&answer.state))
            .ok_or_else(stray)
    }
}

/// What an authorization server sends the browser back with.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Callback {
    state: String,
    code: Option<String>,
    error: String,
    error_description: Option<String>,
    pub(super) iss: Option<String>,
}

impl Callback {
    pub(super) fn code(&self) -> Result<&str, ApiError> {
        let why = text::plain(self.error_description.as_ref().unwrap_or(&self.error));
        self.code
            .as_deref()
            .ok_or_else(|| ApiError::forbidden(format!("the provider refused: {why}")))
    }
}
