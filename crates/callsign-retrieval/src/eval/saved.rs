//! Evaluations in the ledger's table `evaluations`.
//!
//! | key | value |
//! |---|---|
//! | `summary/ID` | an `EvaluationSummary` |
//! | `questions/ID` | its `ScoredQuestion`s |
//! | `open/DIGEST` | the id of the unfinished evaluation of these inputs |

use callsign::ledger::{LedgerError, LedgerErrorKind};
use callsign::{Json, Ledger, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Evaluation, EvaluationSummary};

const TABLE: &str = "evaluations";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

impl Versioned<Json> {
    fn read<T: DeserializeOwned>(self) -> Result<T, LedgerError> {
        if self.format > FORMAT {
            return Err(LedgerError::new(
                LedgerErrorKind::NewerFormat,
                "a newer version of Callsign saved an evaluation",
            ));
        }
        let damaged = |error| {
            LedgerError::new(LedgerErrorKind::Damaged, format!("an evaluation is damaged: {error}"))
        };
        self.value.read().map_err(damaged)
    }
}

/// The evaluations that are saved in a ledger.
#[derive(Debug, Clone)]
pub struct Evaluations(Ledger);

impl Evaluations {
    /// Those of this ledger.
    pub fn new(ledger: &Ledger) -> Self {
        Self(ledger.clone())
    }

    /// All of them, oldest first.
    pub async fn list(&self) -> Result<Vec<EvaluationSummary>, LedgerError> {
        let saved = self.0.table(TABLE).scan::<Versioned<Json>>("summary/").await?;
        saved.into_iter().map(|(_, summary)| summary.read()).collect()
    }

    /// The one with this id, or else the latest with this name.
    pub async fn get(&self, id_or_name: &str) -> Result<Option<Evaluation>, LedgerError> {
        let summary = match self.read(&format!("summary/{id_or_name}")).await? {
            Some(summary) => Some(summary),
            None => {
                self.list().await?.into_iter().rfind(|summary| summary.name() == Some(id_or_name))
            }
        };
        let Some(summary) = summary else { return Ok(None) };
        let questions = self.read(&format!("questions/{}", summary.id)).await?;
        Ok(questions.map(|questions| Evaluation { summary, questions }))
    }

    /// The id of the unfinished evaluation with this digest, which is made if there is none.
    pub(super) async fn open(&self, digest: &str) -> Result<String, LedgerError> {
        let key = format!("open/{digest}");
        loop {
            if let Some(id) = self.read(&key).await? {
                return Ok(id);
            }
            self.0
                .table(TABLE)
                .insert(&key, &Versioned { format: FORMAT, value: new_id() })
                .await?;
        }
    }

    /// Makes the next evaluation with this digest start afresh.
    pub(super) async fn close(&self, digest: &str) -> Result<(), LedgerError> {
        self.0.table(TABLE).remove::<Json>(&format!("open/{digest}")).await.map(drop)
    }

    /// The summary goes last, so that whatever is listed can be read.
    pub(super) async fn save(&self, evaluation: &Evaluation) -> Result<(), LedgerError> {
        let (table, Evaluation { summary, questions }) = (self.0.table(TABLE), evaluation);
        table
            .put(
                &format!("questions/{}", summary.id),
                &Versioned { format: FORMAT, value: questions },
            )
            .await?;
        table
            .put(&format!("summary/{}", summary.id), &Versioned { format: FORMAT, value: summary })
            .await
    }

    async fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, LedgerError> {
        self.0.table(TABLE).get::<Versioned<Json>>(key).await?.map(Versioned::read).transpose()
    }
}

/// Date, time, microseconds and a random number, as in `20300131-120000-000001-4821`.
pub(super) fn new_id() -> String {
    let time = Timestamp::now().to_string().replace(['-', ':', 'Z'], "").replace(['T', '.'], "-");
    format!("{time}-{:04}", rand::random_range(0..10_000))
}
