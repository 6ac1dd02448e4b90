//! One turn over HTTP, with its retries.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use callsign::model::{Message, Model, ModelError, ModelErrorKind, ModelRequest, ModelResponse};
use callsign::{BoxError, Context, Timestamp};
use reqwest::{RequestBuilder, Response, StatusCode};

use crate::endpoint::{Endpoint, Operator};
use crate::failure::Failure;
use crate::headers::{self, Headers, KeySource};
use crate::hook::Hook;
use crate::listener::Listener;
use crate::wire::Prompt;
use crate::{ConfigError, ModelConfig, RequestOptions, receive};

const RETRIES: u32 = 3;
const TIMEOUT: Duration = Duration::from_secs(600);
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// A server that asks for a longer wait is out for now: the caller, or a fallback, should know.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MAX_MESSAGE_CHARS: usize = 800;

/// A model behind a provider's HTTP API, made by [`ModelConfig::build`]. Clones share connections.
#[derive(Clone)]
pub struct HttpModel {
    inner: Arc<Inner>,
    hook: Option<Hook>,
}

struct Inner {
    config: ModelConfig,
    endpoint: Endpoint,
    headers: Headers,
    key: KeySource,
}

impl HttpModel {
    pub(crate) fn new(config: ModelConfig) -> Result<Self, ConfigError> {
        let endpoint = Endpoint::new(&config)?;
        let (headers, key) = (Headers::new(&config, &endpoint)?, KeySource::of(&config, &endpoint));
        Ok(Self { inner: Arc::new(Inner { config, endpoint, headers, key }), hook: None })
    }

    /// Sets a hook that turns the run's context into headers or a key, before each attempt.
    /// If it fails, so does the turn, and nothing is sent.
    #[must_use]
    pub fn with_hook<F>(self, hook: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RequestOptions, BoxError>> + Send + 'static,
    {
        Self { hook: Some(Arc::new(move |context| Box::pin(hook(context)))), ..self }
    }

    /// Checks that the server is there and takes the key, by asking for its list of models. A
    /// server without such a list is asked for one short turn. Where the key is a credential that
    /// `context` lacks, only the address is checked.
    pub async fn check(&self, context: &Context) -> Result<(), ModelError> {
        let Inner { config, endpoint, key, .. } = &*self.inner;
        let messages = [Message::user("Say OK.")];
        let request = ModelRequest::new(context, &messages);
        let (options, keyless) = match self.options(context).await {
            Err(_) if matches!(key, KeySource::Credential(_)) => (RequestOptions::new(), true),
            options => (options?, false),
        };
        let list = async {
            self.send(endpoint.client()?.get(endpoint.url(config, &["models"])), &request, &options)
                .await
        };
        match list.await {
            Ok(_) => Ok(()),
            Err(failure) if keyless && failure.status.is_some() => Ok(()),
            // A key may be allowed turns, and not the list.
            Err(Failure { status: Some(status), .. }) if status != StatusCode::UNAUTHORIZED => {
                let brief = Self::new(config.clone().with_max_tokens(16).with_retries(0));
                let brief = brief.map_err(|error| {
                    ModelError::new(ModelErrorKind::Rejected, error.to_string())
                })?;
                Self { hook: self.hook.clone(), ..brief }.respond(request).await.map(drop)
            }
            Err(failure) => Err(self.explain(&failure, context, &options)),
        }
    }

    fn timeout(&self) -> Duration {
        self.inner.config.timeout.unwrap_or(TIMEOUT)
    }

    async fn options(&self, context: &Context) -> Result<RequestOptions, ModelError> {
        let explain = |failure| self.explain(&failure, context, &RequestOptions::new());
        let mut options = match &self.hook {
            Some(hook) => hook(context.clone()).await.map_err(|error| {
                let message = format!(
                    "the request hook failed: {}",
                    callsign::internal::error_chain(&*error)
                );
                explain(Failure::new(ModelErrorKind::Rejected, message))
            })?,
            None => RequestOptions::new(),
        };
        if options.api_key.is_none() {
            options.api_key = self.inner.key.key(context).await.map_err(explain)?;
        }
        if let Some(key) =
            options.api_key.as_ref().filter(|key| key.expose().len() >= headers::MIN_SECRET_BYTES)
        {
            context.protect(key);
        }
        Ok(options)
    }

    async fn send(
        &self,
        builder: RequestBuilder,
        request: &ModelRequest<'_>,
        options: &RequestOptions,
    ) -> Result<Response, Failure> {
        let builder = builder.headers(self.inner.headers.for_request(
            &self.inner.config,
            request,
            options,
        )?);
        let sent = tokio::time::timeout(self.timeout(), builder.send()).await;
        let response =
            sent.map_err(|_| Failure::silent(self.timeout()))?.map_err(Failure::unreachable)?;
        receive::accepted(response, self.timeout()).await
    }

    /// The one way from a failure to an error, so that none skips the scrubbing.
    fn explain(
        &self,
        failure: &Failure,
        context: &Context,
        options: &RequestOptions,
    ) -> ModelError {
        let Inner { config, endpoint, key, .. } = &*self.inner;
        let scrubbed = context.scrub(&headers::scrub(&failure.message, config, options));
        let printable =
            scrubbed.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
        let cause: String = printable.take(MAX_MESSAGE_CHARS).collect();
        let mut message = format!("{} at {}: {cause}", config.model, endpoint.address());
        if failure.kind == ModelErrorKind::Authentication
            && failure.status.is_some()
            && self.hook.is_none()
        {
            message += &format!(" (the model has {})", key.describe());
        }
        if let Some(wait) = failure.retry_after {
            message += &format!(" (try again in {} s)", wait.as_secs_f64().ceil());
        }
        ModelError::new(failure.kind, message)
    }
}

impl Model for HttpModel {
    fn name(&self) -> &str {
        &self.inner.config.model
    }

    fn provider(&self) -> &str {
        match self.inner.endpoint.operator {
            Operator::Azure => "azure.ai.openai",
            _ => self.inner.config.api.vendor().name,
        }
    }

    fn server(&self) -> Option<(&str, u16)> {
        self.inner.endpoint.server()
    }

    async fn respond(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let Inner { config, endpoint, key, .. } = &*self.inner;
        let (context, format) = (request.context(), config.api.format());
        let prompt = Prompt::new(config, endpoint, &request);
        let mut body = (format.write)(&prompt);
        body.merge(&config.extra_body);
        let body = Bytes::from(body.to_string());
        let listener = Listener::new(request);
        let mut waits = (ExponentialBuilder::new().with_jitter())
            .with_min_delay(FIRST_WAIT)
            .with_max_delay(LONGEST_BACKOFF)
            .with_max_times(config.retries.unwrap_or(RETRIES) as usize)
            .build();
        let mut may_renew = true;
        loop {
            let options = self.options(context).await?;
            let attempt = async {
                let post = endpoint
                    .client()?
                    .post(endpoint.turn_url(config, prompt.stream))
                    .body(body.clone());
                let response = self.send(post, &request, &options).await?;
                receive::turn(response, self.timeout(), format, &prompt, &listener).await
            };
            let failure = match attempt.await {
                Ok(turn) => return Ok(turn.into_response(&prompt)),
                Err(failure) => failure,
            };
            if failure.status == Some(StatusCode::UNAUTHORIZED)
                && let Some(refused) = &options.api_key
                && std::mem::take(&mut may_renew)
                && key.renew(context, refused).await
            {
                continue;
            }
            let error = self.explain(&failure, context, &options);
            let wait = waits.next().map(|backoff| failure.retry_after.unwrap_or(backoff)).filter(
                |&wait| {
                    let in_time = context
                        .deadline()
                        .is_none_or(|deadline| Timestamp::now() + wait < deadline);
                    failure.passing && !listener.has_heard() && wait <= LONGEST_WAIT && in_time
                },
            );
            let Some(wait) = wait else { return Err(error) };
            tracing::warn!(%error, "trying the model again in {wait:.1?}");
            tokio::time::sleep(wait).await;
        }
    }
}

impl fmt::Debug for HttpModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpModel")
            .field("api", &self.inner.config.api)
            .field("model", &self.inner.config.model)
            .field("address", &self.inner.endpoint.address())
            .finish_non_exhaustive()
    }
}
