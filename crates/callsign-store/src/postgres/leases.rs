//! A lease is a term on the database's clock, which its holder renews.
//!
//! A holder that stalls past its term may lose the lease. Its fence is then no longer the run's, and
//! its appends are refused.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use callsign::RunId;
use callsign::internal::Lease;
use callsign::ledger::LedgerError;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::database::{Database, get};
use crate::rows::Id;

const TAKE: &str = "
    INSERT INTO leases (run, until) VALUES ($1, clock_timestamp() + make_interval(secs => $2))
    ON CONFLICT (run) DO UPDATE SET fence = excluded.fence, until = excluded.until
    WHERE leases.until < clock_timestamp()
    RETURNING fence";
const RENEW: &str = "
    UPDATE leases SET until = clock_timestamp() + make_interval(secs => $3)
    WHERE (run, fence) IN (SELECT * FROM unnest($1::bytea[], $2::bigint[]))";
const RELEASE: &str = "DELETE FROM leases WHERE run = $1 AND fence = $2";

#[derive(Debug)]
pub(super) struct Leases {
    database: Arc<Database>,
    /// A connection of its own, so that a crowded pool does not cost the leases.
    renewals: Database,
    held: Mutex<HashMap<i64, Id>>,
    renewer: OnceLock<super::Task>,
}

impl Leases {
    pub(super) fn new(database: Arc<Database>) -> Result<Self, LedgerError> {
        let renewals = Database::new(database.settings.clone())?;
        Ok(Self { database, renewals, held: Mutex::default(), renewer: OnceLock::new() })
    }

    pub(super) async fn take(
        self: &Arc<Self>,
        run: RunId,
    ) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        let (run, term) = (run.to_bytes(), self.database.settings.lease_term);
        // If the answer to a first try is lost, the run stays taken for one term.
        let Some(row) = self.database.query(TAKE, &[&&run[..], &term.as_secs_f64()]).await?.pop()
        else {
            return Ok(None);
        };
        let fence = get(&row, 0)?;
        self.held.lock().insert(fence, run);
        self.renewer.get_or_init(|| {
            let leases = Arc::downgrade(self);
            super::Task::spawn(async move {
                loop {
                    tokio::time::sleep(term / 3).await;
                    let Some(leases) = leases.upgrade() else { return };
                    leases.renew().await;
                }
            })
        });
        Ok(Some(Box::new(Held { fence, leases: self.clone() })))
    }

    async fn renew(&self) {
        let (fences, runs): (Vec<i64>, Vec<Vec<u8>>) =
            self.held.lock().iter().map(|(fence, run)| (*fence, run.to_vec())).unzip();
        let term = self.database.settings.lease_term.as_secs_f64();
        if !fences.is_empty()
            && let Err(error) = self.renewals.query(RENEW, &[&runs, &fences, &term]).await
        {
            tracing::warn!(%error, "cannot renew the leases of running runs");
        }
    }
}

#[derive(Debug)]
struct Held {
    fence: i64,
    leases: Arc<Leases>,
}

impl Held {
    /// Stops renewing, and gives the work that frees the lease ahead of its term.
    fn give_up(&self) -> Option<BoxFuture<'static, ()>> {
        let (fence, database) = (self.fence, self.leases.database.clone());
        let run = self.leases.held.lock().remove(&fence)?;
        Some(Box::pin(async move {
            if let Err(error) = database.query(RELEASE, &[&&run[..], &fence]).await {
                tracing::debug!(%error, "a lease is left to run out");
            }
        }))
    }
}

impl Lease for Held {
    fn fence(&self) -> u64 {
        self.fence.cast_unsigned()
    }

    fn release(self: Box<Self>) -> BoxFuture<'static, ()> {
        self.give_up().unwrap_or_else(|| Box::pin(async {}))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let (Some(release), Ok(runtime)) = (self.give_up(), Handle::try_current()) {
            runtime.spawn(release);
        }
    }
}
