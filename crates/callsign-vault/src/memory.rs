//! What a vault keeps only in its own process.

use std::collections::HashMap;
use std::sync::Arc;

use callsign::{Secret, Timestamp};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::record::Slot;
use crate::{VaultError, VaultErrorKind};

pub(crate) type Resolved = Result<Option<Secret>, VaultError>;

/// Names one secret in one slot, without holding it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Mark(Slot, [u8; 32]);

impl Mark {
    /// With `stored_at`, a secret that is stored anew has a new mark.
    pub(crate) fn of(slot: &Slot, secret: &Secret, stored_at: Option<Timestamp>) -> Self {
        let time = stored_at.map_or(0, Timestamp::as_micros).to_be_bytes();
        Self(
            slot.clone(),
            Sha256::new().chain_update(time).chain_update(secret.expose()).finalize().into(),
        )
    }
}

/// Values that are forgotten at a set time.
#[derive(Debug)]
pub(crate) struct Expiring<T>(Mutex<HashMap<Mark, (T, Timestamp)>>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Expiring<T> {
    pub(crate) fn get(&self, mark: &Mark) -> Option<T> {
        self.0
            .lock()
            .get(mark)
            .filter(|(_, until)| Timestamp::now() < *until)
            .map(|(value, _)| value.clone())
    }

    pub(crate) fn insert(&self, mark: Mark, value: T, until: Timestamp) {
        let (mut entries, now) = (self.0.lock(), Timestamp::now());
        if entries.len() == entries.capacity() {
            entries.retain(|_, (_, until)| now < *until);
        }
        entries.insert(mark, (value, until));
    }

    pub(crate) fn forget(&self, slot: &Slot, matches: impl Fn(&T) -> bool) {
        self.0.lock().retain(|Mark(of, _), (value, _)| !(of == slot && matches(value)));
    }
}

/// Requests for tokens that are under way.
#[derive(Debug, Default)]
pub(crate) struct Flights(Arc<Mutex<HashMap<Mark, Flight>>>);

type Flight = Shared<BoxFuture<'static, Resolved>>;

impl Flights {
    /// Runs `work`, or joins the work that has this mark already. It goes on to its end even if
    /// all who wait are cancelled: a refresh token that was spent must have its successor stored.
    pub(crate) fn join(
        &self,
        mark: Mark,
        work: impl Future<Output = Resolved> + Send + 'static,
    ) -> Flight {
        let start = || {
            let (flights, mark) = (self.0.clone(), mark.clone());
            let task = tokio::spawn(work.inspect(move |_| _ = flights.lock().remove(&mark)));
            let lost = |_| {
                Err(VaultError::new(
                    VaultErrorKind::OAuth,
                    "the request for a token was interrupted",
                ))
            };
            task.map(move |joined| joined.unwrap_or_else(lost)).boxed().shared()
        };
        let mut flights = self.0.lock();
        // One that has ended and is still here was cut short with its runtime.
        if flights.get(&mark).is_none_or(|flight| flight.peek().is_some()) {
            flights.insert(mark.clone(), start());
        }
        flights[&mark].clone()
    }
}
