//! The difference between two evaluations.

use std::collections::HashMap;

use serde::Serialize;

use super::{Evaluation, Measure, Scores};

/// A saved score can come back from JSON with its last bit changed.
const NOISE: f64 = 1e-12;

/// How an evaluation differs from a baseline, on the questions that both have.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    baseline: Scores,
    change: Scores,
    better: usize,
    worse: usize,
    same: usize,
    #[serde(skip)]
    changes: Vec<(String, Scores)>,
}

/// Two evaluations do not measure the same thing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum CompareError {
    /// They have these two values of `k`.
    #[error("one evaluation scores the first {0} documents and the other the first {1}")]
    DifferentK(usize, usize),
    /// No question has the same id and text in both.
    #[error("the evaluations have no question in common")]
    NoCommonQuestions,
}

impl Comparison {
    pub(super) fn of(evaluation: &Evaluation, baseline: &Evaluation) -> Result<Self, CompareError> {
        if evaluation.k() != baseline.k() {
            return Err(CompareError::DifferentK(evaluation.k(), baseline.k()));
        }
        let before: HashMap<_, _> =
            baseline.questions.iter().map(|old| ((old.id(), old.text()), old.scores)).collect();
        let (old, mut changes): (Vec<_>, Vec<_>) = (evaluation.questions.iter())
            .filter_map(|new| {
                before
                    .get(&(new.id(), new.text()))
                    .map(|&old| (old, (new.id.clone(), new.scores.minus(old))))
            })
            .unzip();
        if changes.is_empty() {
            return Err(CompareError::NoCommonQuestions);
        }
        changes.sort_by(|(_, a), (_, b)| a.order(b));
        let count = |sign: f64| {
            changes.iter().filter(|(_, change)| change.get(Measure::Ndcg) * sign > NOISE).count()
        };
        let (better, worse) = (count(1.0), count(-1.0));
        let change = Scores::mean(changes.iter().map(|&(_, change)| change));
        Ok(Self {
            baseline: Scores::mean(old.into_iter()),
            change,
            better,
            worse,
            same: changes.len() - better - worse,
            changes,
        })
    }

    /// The baseline's mean.
    pub fn baseline(&self) -> Scores {
        self.baseline
    }

    /// The mean change. Above zero is better than the baseline.
    pub fn change(&self) -> Scores {
        self.change
    }

    /// How many questions have a higher nDCG than in the baseline.
    pub fn better(&self) -> usize {
        self.better
    }

    /// How many have a lower one.
    pub fn worse(&self) -> usize {
        self.worse
    }

    /// How many have the same.
    pub fn same(&self) -> usize {
        self.same
    }

    /// Each question's id and change, the greatest loss first.
    pub fn changes(&self) -> impl Iterator<Item = (&str, Scores)> {
        self.changes.iter().map(|(id, change)| (id.as_str(), *change))
    }
}
