//! Scores searches from the metadata of their calls.

mod asking;
mod comparison;
mod evaluation;
mod evaluator;
mod judgements;
mod measures;
mod pointer;
mod questions;
mod recorded;
mod saved;
mod scoring;

pub use self::comparison::{CompareError, Comparison};
pub use self::evaluation::{Evaluation, EvaluationSummary, ScoredQuestion};
pub use self::evaluator::{EvalError, Evaluator};
pub use self::judgements::Judgements;
pub use self::measures::{Measure, ParseMeasureError, Scores};
pub use self::pointer::{IdPointer, ParsePointerError};
pub use self::questions::Questions;
pub use self::saved::Evaluations;
