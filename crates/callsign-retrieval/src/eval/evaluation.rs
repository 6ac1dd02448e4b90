//! The result of an evaluation.

use callsign::{CallId, Principal, RunId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Comparison, Scores};

/// An evaluation without its questions. In JSON the four measures are at the top level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EvaluationSummary {
    pub(super) id: String,
    pub(super) name: Option<String>,
    pub(super) subject: String,
    pub(super) principal: Principal,
    pub(super) sources: Vec<Principal>,
    pub(super) k: usize,
    #[serde(flatten)]
    pub(super) scores: Scores,
    pub(super) question_count: usize,
    pub(super) unfinished: usize,
    pub(super) scored_at: Timestamp,
    pub(super) warnings: Vec<String>,
}

impl EvaluationSummary {
    /// The id, of digits and hyphens. Ids sort by the time at which their evaluations began.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name that it was given. Several evaluations may have one name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What was scored, such as `agent support`, `tool docs.search` or `recorded calls`.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Who ran the evaluation.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Whose runs were scored. Show the evaluation only to someone who may see all of theirs.
    pub fn sources(&self) -> &[Principal] {
        &self.sources
    }

    /// How many documents of each ranking count.
    pub fn k(&self) -> usize {
        self.k
    }

    /// The mean over all questions.
    pub fn scores(&self) -> Scores {
        self.scores
    }

    /// How many questions were scored.
    pub fn question_count(&self) -> usize {
        self.question_count
    }

    /// How many of them wait for an answer, or could not be put to the model or the tool. They are scored as
    /// they stand, and the same evaluation run again goes on with them.
    pub fn unfinished(&self) -> usize {
        self.unfinished
    }

    /// When the scores were worked out.
    pub fn scored_at(&self) -> Timestamp {
        self.scored_at
    }

    /// A line for each thing that may make the scores mislead.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// The scores of a set of questions. It has the methods of [`EvaluationSummary`] too.
#[derive(Debug, Clone, PartialEq)]
pub struct Evaluation {
    pub(super) summary: EvaluationSummary,
    pub(super) questions: Vec<ScoredQuestion>,
}

impl Evaluation {
    /// Every question, the worst first: by nDCG, then by recall.
    pub fn questions(&self) -> &[ScoredQuestion] {
        &self.questions
    }

    /// How this evaluation differs from `baseline`, on the questions that both have.
    pub fn compare(&self, baseline: &Self) -> Result<Comparison, super::CompareError> {
        Comparison::of(self, baseline)
    }
}

impl std::ops::Deref for Evaluation {
    type Target = EvaluationSummary;

    fn deref(&self) -> &EvaluationSummary {
        &self.summary
    }
}

/// One question's scores, and the calls that they come from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScoredQuestion {
    #[serde(rename = "question_id")]
    pub(super) id: String,
    #[serde(rename = "question")]
    pub(super) text: String,
    #[serde(flatten)]
    pub(super) scores: Scores,
    pub(super) document_ids: Vec<String>,
    pub(super) missed: Vec<String>,
    pub(super) run_id: Option<RunId>,
    pub(super) call_ids: Vec<CallId>,
    pub(super) problem: Option<String>,
}

impl ScoredQuestion {
    /// The question's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The question.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its scores.
    pub fn scores(&self) -> Scores {
        self.scores
    }

    /// The first `k` documents that were found, in order.
    pub fn document_ids(&self) -> &[String] {
        &self.document_ids
    }

    /// The relevant documents that are not among those, the most relevant first.
    pub fn missed(&self) -> &[String] {
        &self.missed
    }

    /// The run in which it was asked. The run may since have been pruned.
    pub fn run_id(&self) -> Option<RunId> {
        self.run_id
    }

    /// The calls whose metadata named the documents.
    pub fn call_ids(&self) -> &[CallId] {
        &self.call_ids
    }

    /// Why there was no search, or why the run did not complete.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
