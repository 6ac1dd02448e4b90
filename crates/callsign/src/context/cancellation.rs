use tokio_util::sync::CancellationToken;

/// A signal to stop, shared by all its clones.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(CancellationToken);

impl Cancellation {
    /// A signal that has not been given.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the signal.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether the signal has been given.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits for the signal.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }

    /// A signal that follows this one, and can also be given alone.
    pub fn child(&self) -> Self {
        Self(self.0.child_token())
    }
}
