//! Finds the questions among the runs of a ledger.

use std::collections::{BTreeMap, HashMap};

use callsign::internal::EVALUATION;
use callsign::ledger::RunQuery;
use callsign::model::Message;
use callsign::{CallRecord, Json, Ledger, Principal, Run};

use super::scoring::Judged;
use super::{EvalError, Evaluation, Evaluations, Evaluator, ScoredQuestion, saved};
use crate::input::canonical_id;

/// What was scored for each question, and whose runs those were.
struct Found {
    scored: Vec<Option<ScoredQuestion>>,
    sources: BTreeMap<String, Principal>,
}

impl Evaluator {
    /// Scores calls that are in the ledger already, and asks nothing.
    ///
    /// Each question takes the latest of `runs` that asks it. A whole run does so if its context
    /// value `question_id` is the question's id, or else if its input is the question. Otherwise a
    /// search does if one of its arguments is the question. Letter case and spacing do not count.
    /// The runs of earlier evaluations are taken only if no other run asks any question.
    pub async fn recorded(&self, ledger: &Ledger, runs: RunQuery) -> Result<Evaluation, EvalError> {
        let questions = self.judged()?;
        let mut found = self.find(ledger, runs.clone(), &questions, false).await?;
        let of_evaluations = found.sources.is_empty();
        if of_evaluations {
            found = self.find(ledger, runs, &questions, true).await?;
        }
        let or_zero = |(scored, question): (Option<_>, _)| {
            scored.map_or_else(|| self.score(question, None, &[]), Ok)
        };
        let scored =
            found.scored.into_iter().zip(questions).map(or_zero).collect::<Result<_, _>>()?;
        let mut evaluation = self.sum_up(saved::new_id(), "recorded calls".to_owned(), scored);
        if of_evaluations && !found.sources.is_empty() {
            let warning =
                "only earlier evaluations asked these questions, so their runs are scored";
            evaluation.summary.warnings.push(warning.to_owned());
        }
        evaluation.summary.sources = found.sources.into_values().collect();
        Evaluations::new(ledger).save(&evaluation).await?;
        Ok(evaluation)
    }

    /// Looks among the runs that evaluations made, or among all the others.
    async fn find(
        &self,
        ledger: &Ledger,
        runs: RunQuery,
        questions: &[Judged<'_>],
        of_evaluations: bool,
    ) -> Result<Found, EvalError> {
        let lookup = Lookup::new(questions);
        let mut found = Found { scored: vec![None; questions.len()], sources: BTreeMap::new() };
        let (mut query, mut left) = (runs.newest_first(), questions.len());
        let is_wanted = |run: &Run| run.values().get(EVALUATION).is_some() == of_evaluations;
        loop {
            let page = ledger.runs(query.clone()).await?;
            let Some(last) = page.last() else { return Ok(found) };
            query = query.after(last.id());
            for record in &page {
                let Some(run) = ledger.run(record.id()).await?.filter(is_wanted) else { continue };
                for (place, calls) in self.asked_in(&run, &lookup)? {
                    if found.scored[place].is_none() {
                        found.scored[place] =
                            Some(self.score(questions[place], Some(&run), &calls)?);
                        found.sources.insert(run.principal().key(), run.principal().clone());
                        left -= 1;
                    }
                }
                if left == 0 {
                    return Ok(found);
                }
            }
        }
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
