use std::sync::Arc;

use callsign::{BoxError, Context, Secret};
use futures_util::future::BoxFuture;

pub(crate) type Hook =
    Arc<dyn Fn(Context) -> BoxFuture<'static, Result<RequestOptions, BoxError>> + Send + Sync>;

/// What a [hook](crate::HttpModel::with_hook) adds to one request.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct RequestOptions {
    pub(crate) api_key: Option<Secret>,
    pub(crate) headers: Vec<(String, Secret)>,
}

impl RequestOptions {
    /// Options that change nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this key in place of the model's.
    pub fn with_api_key(self, key: impl Into<Secret>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Sets a header, in place of any other of its name.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}
