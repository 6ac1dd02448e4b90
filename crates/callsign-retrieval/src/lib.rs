//! Document search for Callsign agents, and its scoring from the metadata of recorded calls.
//!
//! - An [`Index`] holds documents and ranks them by BM25. Any [`Retriever`] can take its place.
//! - [`Search`] makes one a tool or a memory. The model gets passages, and the ledger gets their ids.
//! - An [`Evaluator`] scores those ids, from any tool, against [`Judgements`].
//! - [`Evaluations`] reads the results back from the ledger.

mod eval;
mod index;
mod input;
mod retriever;
mod search;

pub use self::eval::{
    CompareError, Comparison, EvalError, Evaluation, EvaluationSummary, Evaluations, Evaluator,
    IdPointer, Judgements, Measure, ParseMeasureError, ParsePointerError, Questions,
    ScoredQuestion, Scores,
};
pub use self::index::{Index, IndexError, Indexed, Update};
pub use self::input::InputError;
pub use self::retriever::{Passage, Query, Retriever};
pub use self::search::Search;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/retrieval.md")]
struct Guide;
