//! Finds the questions among the runs of a ledger.

use std::collections::{BTreeMap, HashMap};

use callsign::internal::EVALUATION;
use callsign::ledger::RunQuery;
use callsign::model::Message;
use callsign::{CallRecord, Json, Ledger, Run};

use super::scoring::Judged;
use super::{EvalError, Evaluation, Evaluations, Evaluator, saved};
use crate::input::canonical_id;

impl Evaluator {
    /// Scores calls that are in the ledger already, and asks nothing. The runs of other
    /// evaluations do not count.
    ///
    /// Each question takes the latest of `runs` that asks it. A whole run does so if its context
    /// value `question_id` is the question's id, or else if its input is the question. Otherwise a
    /// search does if one of its arguments is the question. Letter case and spacing do not count.
    pub async fn recorded(&self, ledger: &Ledger, runs: RunQuery) -> Result<Evaluation, EvalError> {
        let questions = self.judged()?;
        let lookup = Lookup::new(&questions);
        let mut sources = BTreeMap::new();
        let mut scored = vec![None; questions.len()];
        let (mut query, mut left) = (runs.newest_first(), questions.len());
        'pages: while left > 0 {
            let page = ledger.runs(query.clone()).await?;
            let Some(last) = page.last() else { break };
            query = query.after(last.id());
            for record in &page {
                let run = ledger.run(record.id()).await?;
                let Some(run) = run.filter(|run| run.values().get(EVALUATION).is_none()) else {
                    continue;
                };
                for (place, calls) in self.asked_in(&run, &lookup)? {
                    if scored[place].is_none() {
                        scored[place] = Some(self.score(questions[place], Some(&run), &calls)?);
                        sources.insert(run.principal().key(), run.principal().clone());
                        left -= 1;
                    }
                }
                if left == 0 {
                    break 'pages;
                }
            }
        }
        let or_zero = |(scored, question): (Option<_>, _)| {
            scored.map_or_else(|| self.score(question, None, &[]), Ok)
        };
        let scored = scored.into_iter().zip(questions).map(or_zero).collect::<Result<_, _>>()?;
        let mut evaluation = self.sum_up(saved::new_id(), "recorded calls".to_owned(), scored);
        evaluation.summary.sources = sources.into_values().collect();
        Evaluations::new(ledger).save(&evaluation).await?;
        Ok(evaluation)
    }

    /// The places of the questions that a run asks, each with the calls that answer it.
    fn asked_in<'a>(
        &self,
        run: &'a Run,
        lookup: &Lookup<'_>,
    ) -> Result<BTreeMap<usize, Vec<&'a CallRecord>>, EvalError> {
        let whole = match (run.values().get("question_id"), run.messages().first()) {
            (Some(id), _) => Vec::from_iter(lookup.ids.get(&*canonical_id(&id.to_text())).copied()),
            (None, Some(input @ Message::User(_))) => lookup.with_text(&input.text()).to_vec(),
            _ => Vec::new(),
        };
        if !whole.is_empty() {
            return Ok(whole
                .into_iter()
                .map(|place| (place, run.calls().iter().collect()))
                .collect());
        }
        let mut asked = BTreeMap::<usize, Vec<_>>::new();
        for call in run.calls().iter().filter(|call| self.counts(call)) {
            let arguments: BTreeMap<String, Json> =
                call.arguments().and_then(|json| json.read().ok()).unwrap_or_default();
            let places = arguments
                .values()
                .map(|value| lookup.with_text(&value.to_text()))
                .find(|places| !places.is_empty());
            if let Some(places) = places
                && (self.counted_tool.is_some() || self.found_by(call)?.is_some())
            {
                places.iter().for_each(|&place| asked.entry(place).or_default().push(call));
            }
        }
        Ok(asked)
    }
}

/// The places of questions, by id and by text.
struct Lookup<'a> {
    ids: HashMap<&'a str, usize>,
    texts: HashMap<String, Vec<usize>>,
}

impl<'a> Lookup<'a> {
    fn new(questions: &[Judged<'a>]) -> Self {
        let mut lookup = Self { ids: HashMap::new(), texts: HashMap::new() };
        for (place, question) in questions.iter().enumerate() {
            lookup.ids.insert(question.id, place);
            lookup.texts.entry(plain(question.text)).or_default().push(place);
        }
        lookup
    }

    fn with_text(&self, text: &str) -> &[usize] {
        self.texts.get(&plain(text)).map_or(&[], Vec::as_slice)
    }
}

fn plain(text: &str) -> String {
    canonical_id(text).split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}
