//! Code that wraps every call.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::{Call, Reply, ToolError};

/// Wraps calls. It can repair arguments, answer in the tool's place, replace a result or wait.
///
/// The order is: parse, middleware from the outermost in, validation, rules and approval,
/// credential, tool, middleware in reverse. Waiting unwinds the chain. Resuming enters it again
/// from the top, and a supplied result passes back through it.
///
/// A function or closure that takes a [`Call`] and a [`Next`] is a middleware. One that captures
/// state must be written `move |call, next| async move { … }`.
///
/// ```
/// use callsign::{Call, Next, Reply, Runtime};
///
/// let runtime = Runtime::builder("shop").middleware(async |call: Call, next: Next| {
///     let id = call.id().to_string();
///     Ok(match next.run(call).await? {
///         Reply::Output(output) => output.with_metadata("audited", id).into(),
///         other => other,
///     })
/// });
/// ```
pub trait Middleware: Send + Sync + 'static {
    /// Handles one call.
    fn handle(
        &self,
        call: Call,
        next: Next,
    ) -> impl Future<Output = Result<Reply, ToolError>> + Send;
}

impl<F, R> Middleware for F
where
    F: Fn(Call, Next) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Reply, ToolError>> + Send,
{
    fn handle(
        &self,
        call: Call,
        next: Next,
    ) -> impl Future<Output = Result<Reply, ToolError>> + Send {
        self(call, next)
    }
}

pub(crate) trait DynMiddleware: Send + Sync {
    fn handle(&self, call: Call, next: Next) -> BoxFuture<'_, Result<Reply, ToolError>>;
}

impl<M: Middleware> DynMiddleware for M {
    fn handle(&self, call: Call, next: Next) -> BoxFuture<'_, Result<Reply, ToolError>> {
        Box::pin(Middleware::handle(self, call, next))
    }
}

pub(crate) type Chain = Arc<[Arc<dyn DynMiddleware>]>;

/// The rest of the chain. Using it consumes it, so no middleware can run a tool twice.
pub struct Next {
    chain: Option<Chain>,
    place: usize,
}

impl Next {
    pub(crate) fn first(chain: Option<Chain>) -> Self {
        Self { chain, place: 0 }
    }

    /// Passes the call on. If this is dropped while a tool with effects runs, say by a timeout,
    /// and no output takes its place, the call's outcome is `unknown`.
    pub async fn run(self, call: Call) -> Result<Reply, ToolError> {
        match self.chain.as_ref().and_then(|chain| chain.get(self.place)) {
            Some(middleware) => {
                middleware
                    .handle(call, Self { chain: self.chain.clone(), place: self.place + 1 })
                    .await
            }
            None => crate::driver::gate(call).await,
        }
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}
