//! The settings of an evaluation.

use std::fmt;

use callsign::ledger::LedgerError;
use callsign::{CallId, Context, Json, Metadata, RunError};

use super::{IdPointer, Judgements, Questions};

const DEFAULT_K: usize = 10;
const DEFAULT_CONCURRENCY: usize = 4;

/// Scores searches against judgements, from the document ids in the metadata of their calls.
///
/// It puts the questions to an [agent](Self::agent) or straight to a [tool](Self::tool), or takes
/// calls that are [recorded](Self::recorded) already. The result is saved among the ledger's
/// [`Evaluations`](crate::Evaluations).
///
/// A question's ranking is the ids of its completed calls, in the order of the calls, each id
/// where it first appears. A question with no search scores zero. One with no judgement is left
/// out, with a warning.
pub struct Evaluator {
    pub(super) questions: Questions,
    pub(super) judgements: Judgements,
    pub(super) k: usize,
    pub(super) name: Option<String>,
    pub(super) pointer: IdPointer,
    pub(super) counted_tool: Option<String>,
    pub(super) query_argument: String,
    pub(super) arguments: Metadata,
    pub(super) context: Context,
    pub(super) concurrency: usize,
    pub(super) restart: bool,
    pub(super) progress: Option<Box<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Evaluator {
    /// Scores the first ten documents at `/document_ids` for each question.
    pub fn new(questions: Questions, judgements: Judgements) -> Self {
        Self {
            questions,
            judgements,
            k: DEFAULT_K,
            name: None,
            pointer: IdPointer::default(),
            counted_tool: None,
            query_argument: "query".to_owned(),
            arguments: Metadata::new(),
            context: Context::new(),
            concurrency: DEFAULT_CONCURRENCY,
            restart: false,
            progress: None,
        }
    }

    /// Sets how many documents of each ranking count. It is at least one.
    pub fn with_k(self, k: usize) -> Self {
        Self { k: k.max(1), ..self }
    }

    /// Names the evaluation, to [find](crate::Evaluations::get) it by.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets where in a call's metadata the document ids are.
    pub fn with_pointer(self, pointer: IdPointer) -> Self {
        Self { pointer, ..self }
    }

    /// Counts only the calls of the tool with this qualified name.
    pub fn with_counted_tool(self, tool: impl Into<String>) -> Self {
        Self { counted_tool: Some(tool.into()), ..self }
    }

    /// Names the argument in which a [tool](Self::tool) is given the question: `query` unless set.
    pub fn with_query_argument(self, name: impl Into<String>) -> Self {
        Self { query_argument: name.into(), ..self }
    }

    /// Gives a [tool](Self::tool) one more argument in every call.
    pub fn with_argument(mut self, name: impl Into<String>, value: impl Into<Json>) -> Self {
        self.arguments.insert(name, value);
        self
    }

    /// Sets who asks the questions, and what each run carries.
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Sets how many questions are asked at once: four unless set, and at least one.
    pub fn with_concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Asks every question afresh, even if the same evaluation was left unfinished.
    pub fn with_restart(self, restart: bool) -> Self {
        Self { restart, ..self }
    }

    /// Calls `progress` with the questions asked so far and the questions in all.
    pub fn with_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Box::new(progress)), ..self }
    }
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluator")
            .field("name", &self.name)
            .field("k", &self.k)
            .finish_non_exhaustive()
    }
}

/// An evaluation could not be done. What it had asked is kept, and it goes on when run again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// No question has a judgement.
    #[error(
        "no question has a judgement: the questions have ids like {0:?}, and the judgements like {1:?}"
    )]
    NothingJudged(String, String),
    /// The runtime has no tool of the first name, but has the others.
    #[error("there is no tool named {0:?}; the tools are {1:?}")]
    UnknownTool(String, Vec<String>),
    /// The tool refused the arguments, for this reason.
    #[error("the tool does not take these arguments: {0}")]
    Arguments(String),
    /// This call's metadata has something other than ids at the pointer.
    #[error("in the metadata of {0}, {1}")]
    Metadata(CallId, String),
    /// A run could not be started or driven.
    #[error(transparent)]
    Run(#[from] RunError),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}
