//! The four measures, as `trec_eval` defines them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::judgements::Grades;

/// One way to score the first `k` documents of a ranking, from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Measure {
    /// The share of the relevant documents that were found.
    Recall,
    /// The share of the `k` places that hold a relevant document.
    Precision,
    /// One over the rank of the first relevant document.
    Mrr,
    /// The grades found, each discounted by its rank, over the best that is possible.
    Ndcg,
}

impl Measure {
    /// Every measure, in the order that reports use.
    pub const ALL: &'static [Self] = &[Self::Recall, Self::Precision, Self::Mrr, Self::Ndcg];

    /// The name used in JSON and on the command line.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recall => "recall",
            Self::Precision => "precision",
            Self::Mrr => "mrr",
            Self::Ndcg => "ndcg",
        }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The text names no measure.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0:?} is not one of: recall, precision, mrr, ndcg")]
pub struct ParseMeasureError(String);

impl FromStr for Measure {
    type Err = ParseMeasureError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = Self::ALL.iter().find(|measure| measure.as_str().eq_ignore_ascii_case(text));
        named.copied().ok_or_else(|| ParseMeasureError(text.to_owned()))
    }
}

/// A value for each [`Measure`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    recall: f64,
    precision: f64,
    mrr: f64,
    ndcg: f64,
}

impl Scores {
    /// The value of one measure.
    pub fn get(&self, measure: Measure) -> f64 {
        match measure {
            Measure::Recall => self.recall,
            Measure::Precision => self.precision,
            Measure::Mrr => self.mrr,
            Measure::Ndcg => self.ndcg,
        }
    }

    /// Scores the first `k` of `ranking`, which names no document twice.
    pub(crate) fn of(ranking: &[String], grades: &Grades, k: usize) -> Self {
        let found: Vec<i32> =
            ranking.iter().take(k).map(|id| grades.get(id).copied().unwrap_or(0)).collect();
        let mut ideal: Vec<i32> = grades.values().copied().filter(|&grade| grade > 0).collect();
        ideal.sort_unstable_by(|a, b| b.cmp(a));
        let hits = found.iter().filter(|&&grade| grade > 0).count() as f64;
        Self {
            recall: ratio(hits, ideal.len() as f64),
            precision: ratio(hits, k as f64),
            mrr: found
                .iter()
                .position(|&grade| grade > 0)
                .map_or(0.0, |place| 1.0 / (place + 1) as f64),
            ndcg: ratio(discounted_gain(&found), discounted_gain(&ideal[..k.min(ideal.len())])),
        }
    }

    pub(crate) fn mean(all: impl ExactSizeIterator<Item = Self>) -> Self {
        let count = all.len() as f64;
        let sum = all.fold(Self::default(), |sum, scores| {
            Self::from_fn(|measure| sum.get(measure) + scores.get(measure))
        });
        Self::from_fn(|measure| ratio(sum.get(measure), count))
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self::from_fn(|measure| self.get(measure) - other.get(measure))
    }

    /// Puts the worse first.
    pub(crate) fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.ndcg.total_cmp(&other.ndcg).then(self.recall.total_cmp(&other.recall))
    }

    fn from_fn(value: impl Fn(Measure) -> f64) -> Self {
        Self {
            recall: value(Measure::Recall),
            precision: value(Measure::Precision),
            mrr: value(Measure::Mrr),
            ndcg: value(Measure::Ndcg),
        }
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn discounted_gain(grades: &[i32]) -> f64 {
    (2u32..)
        .zip(grades)
        .fold(0.0, |sum, (place, &grade)| sum + f64::from(grade.max(0)) / f64::from(place).log2())
}
