use std::sync::atomic::{AtomicBool, Ordering};

use callsign::model::{ModelRequest, TextSink};
use futures_util::future::BoxFuture;

/// Passes text on, and remembers that it did: a turn that someone has begun to read is not asked
/// for again, or they would read two answers as one.
pub(crate) struct Listener<'a> {
    request: ModelRequest<'a>,
    heard: AtomicBool,
}

impl<'a> Listener<'a> {
    pub(crate) fn new(request: ModelRequest<'a>) -> Self {
        Self { request, heard: AtomicBool::new(false) }
    }

    pub(crate) async fn emit(&self, text: &str) {
        if self.request.is_streamed() && !text.is_empty() {
            self.heard.store(true, Ordering::Relaxed);
            self.request.emit_text(text).await;
        }
    }

    pub(crate) fn has_heard(&self) -> bool {
        self.heard.load(Ordering::Relaxed)
    }
}

impl TextSink for Listener<'_> {
    fn text<'a>(&'a self, delta: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(self.emit(delta))
    }
}
