//! What an agent remembers from run to run.

use std::collections::HashSet;

use futures_util::future::BoxFuture;
use serde::de::IgnoredAny;

use crate::text::head;
use crate::{BoxError, Context, Ledger, RunId, Timestamp};

/// The context value that names the evaluation for which a run is made. Such a run is not remembered.
pub const EVALUATION: &str = "callsign/evaluation";

/// Notes that an agent is given before it takes up a user's message, and writes after its answer.
pub trait Memory: Send + Sync + 'static {
    /// The notes that bear on `query`, the user's message, best first. They are added to the
    /// instructions. If this fails, so does the run.
    fn recall(
        &self,
        context: &Context,
        query: &str,
    ) -> impl Future<Output = Result<Vec<String>, BoxError>> + Send;

    /// Takes note of a message and its answer. If this fails it is logged, and the run completes.
    fn remember(
        &self,
        context: &Context,
        input: &str,
        answer: &str,
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        let _ = (context, input, answer);
        async { Ok(()) }
    }
}

pub(crate) trait DynMemory: Send + Sync {
    fn recall<'a>(
        &'a self,
        context: &'a Context,
        query: &'a str,
    ) -> BoxFuture<'a, Result<Vec<String>, BoxError>>;

    fn remember<'a>(
        &'a self,
        context: &'a Context,
        input: &'a str,
        answer: &'a str,
    ) -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<M: Memory> DynMemory for M {
    fn recall<'a>(
        &'a self,
        context: &'a Context,
        query: &'a str,
    ) -> BoxFuture<'a, Result<Vec<String>, BoxError>> {
        Box::pin(Memory::recall(self, context, query))
    }

    fn remember<'a>(
        &'a self,
        context: &'a Context,
        input: &'a str,
        answer: &'a str,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(Memory::remember(self, context, input, answer))
    }
}

const TABLE: &str = "memories";
const KEPT: usize = 500;
const RECALLED: usize = 5;
const MAX_SIDE_BYTES: usize = 2000;

/// A memory in the ledger's database. Each principal has their own.
///
/// It keeps a principal's last 500 exchanges, each side cut to 2,000 bytes, and recalls five:
/// those that share the rarest words with the message, and then the latest.
#[derive(Debug, Clone)]
pub struct LedgerMemory {
    ledger: Ledger,
    name: String,
}

impl LedgerMemory {
    /// The memory of this name. Agents that use one name share it.
    pub fn new(ledger: &Ledger, name: impl Into<String>) -> Self {
        Self { ledger: ledger.clone(), name: name.into() }
    }

    /// Deletes all that is remembered of a principal.
    pub async fn forget(
        &self,
        principal: &crate::Principal,
    ) -> Result<(), crate::ledger::LedgerError> {
        self.keep_latest(&self.prefix(principal), 0).await
    }

    fn prefix(&self, principal: &crate::Principal) -> String {
        format!("{}{}", principal.key(), crate::Json::from(self.name.as_str()))
    }

    async fn keep_latest(
        &self,
        prefix: &str,
        count: usize,
    ) -> Result<(), crate::ledger::LedgerError> {
        let table = self.ledger.table(TABLE);
        let notes = table.scan::<IgnoredAny>(prefix).await?;
        table.remove_all(notes.into_iter().rev().skip(count).map(|(key, _)| key).collect()).await
    }
}

/// Deletes what any ledger memory noted before a time.
pub(crate) async fn prune(
    ledger: &Ledger,
    before: Timestamp,
) -> Result<(), crate::ledger::LedgerError> {
    let table = ledger.table(TABLE);
    let is_old = |key: &String| {
        let id = key.get(key.len().saturating_sub(RunId::TEXT_BYTES)..);
        id.and_then(|id| id.parse::<RunId>().ok()).is_some_and(|id| id.minted_at() < before)
    };
    let notes = table.scan::<IgnoredAny>("").await?;
    table.remove_all(notes.into_iter().map(|(key, _)| key).filter(is_old).collect()).await
}

fn words(text: &str) -> HashSet<String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

impl Memory for LedgerMemory {
    async fn recall(&self, context: &Context, query: &str) -> Result<Vec<String>, BoxError> {
        let notes =
            self.ledger.table(TABLE).scan::<String>(&self.prefix(context.principal())).await?;
        let note_words: Vec<_> = notes.iter().map(|(_, note)| words(note)).collect();
        let mut ranked: Vec<(f64, String)> =
            notes.into_iter().map(|(_, note)| (0.0, note)).collect();
        for word in words(query) {
            let having: Vec<usize> =
                (0..ranked.len()).filter(|&place| note_words[place].contains(&word)).collect();
            let rarity = (1.0 + ranked.len() as f64 / having.len() as f64).ln();
            having.into_iter().for_each(|place| ranked[place].0 += rarity);
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(ranked.into_iter().rev().take(RECALLED).map(|(_, note)| note).collect())
    }

    async fn remember(&self, context: &Context, input: &str, answer: &str) -> Result<(), BoxError> {
        let prefix = self.prefix(context.principal());
        let note =
            format!("User: {}\nYou: {}", head(input, MAX_SIDE_BYTES), head(answer, MAX_SIDE_BYTES));
        // Any minted id sorts by time.
        self.ledger
            .table(TABLE)
            .put(&format!("{prefix}{}", RunId::mint(Timestamp::now())), &note)
            .await?;
        Ok(self.keep_latest(&prefix, KEPT).await?)
    }
}
