//! Ranks documents by their best passages.

use std::collections::{BTreeMap, HashMap};

use tantivy::collector::TopDocs;
use tantivy::query::{BooleanQuery, BoostQuery, ConstScoreQuery, Query as Clause, TermQuery};
use tantivy::schema::IndexRecordOption;
use tantivy::{TantivyDocument, Term};

use super::{Parts, analyzer, schema};
use crate::{Passage, Query};

const PASSAGES_PER_DOCUMENT: usize = 3;
/// Bounds the work for a query that is a whole pasted document.
const MAX_QUERY_TERMS: usize = 1024;

pub(super) fn search(index: &Parts, query: &Query) -> tantivy::Result<Vec<Passage>> {
    let (searcher, clause) = (index.reader.searcher(), clause(index, query));
    let total = usize::try_from(searcher.num_docs()).unwrap_or(usize::MAX);
    let mut wanted = query.limit().saturating_mul(2).min(total);
    // One long document can fill the top with its passages, so look further until there are enough.
    while wanted > 0 {
        let hits = searcher.search(&clause, &TopDocs::with_limit(wanted).order_by_score())?;
        let exhausted = hits.len() < wanted || wanted == total;
        let load = |(score, address)| Ok(passage(index, &searcher.doc(address)?, score));
        let (best, documents) =
            select(hits.into_iter().map(load).collect::<tantivy::Result<_>>()?, query.limit());
        if documents == query.limit() || exhausted {
            return Ok(best);
        }
        wanted = wanted.saturating_mul(4).min(total);
    }
    Ok(Vec::new())
}

/// Any of the query's words, in a passage that is shared or the tenant's. No character is syntax.
fn clause(index: &Parts, query: &Query) -> BooleanQuery {
    let mut counts = BTreeMap::<String, f32>::new();
    index.analyzer.clone().token_stream(&analyzer::prepare(query.text())).process(&mut |token| {
        if counts.len() < MAX_QUERY_TERMS {
            *counts.entry(token.text.clone()).or_default() += 1.0;
        }
    });
    let word = |(text, count): (String, f32)| -> Box<dyn Clause> {
        let term = TermQuery::new(
            Term::from_field_text(index.fields.terms, &text),
            IndexRecordOption::WithFreqs,
        );
        Box::new(BoostQuery::new(Box::new(term), count))
    };
    let audience = |tenant| -> Box<dyn Clause> {
        let term = Term::from_field_bytes(index.fields.audience, &schema::hash(tenant));
        Box::new(TermQuery::new(term, IndexRecordOption::Basic))
    };
    let words = BooleanQuery::union(counts.into_iter().map(word).collect());
    let visible = BooleanQuery::union(vec![audience(None), audience(query.tenant())]);
    BooleanQuery::intersection(vec![
        Box::new(words),
        Box::new(ConstScoreQuery::new(Box::new(visible), 0.0)),
    ])
}

fn passage(index: &Parts, stored: &TantivyDocument, score: f32) -> Passage {
    let text = |field| schema::text(stored, field).unwrap_or_default();
    let fields = &index.fields;
    let passage =
        Passage::new(text(fields.id), text(fields.text), score).with_title(text(fields.title));
    schema::text(stored, fields.tenant).into_iter().fold(passage, Passage::with_tenant)
}

/// The passages down to the best one of the `limit`th document, and how many documents they are of.
fn select(mut passages: Vec<Passage>, limit: usize) -> (Vec<Passage>, usize) {
    passages.sort_by(|a, b| {
        b.score().total_cmp(&a.score()).then_with(|| a.document_id().cmp(b.document_id()))
    });
    let mut taken = HashMap::<String, usize>::new();
    passages.retain(|passage| {
        taken.len() < limit && {
            let count = taken.entry(passage.document_id().to_owned()).or_default();
            *count += 1;
            *count <= PASSAGES_PER_DOCUMENT
        }
    });
    (passages, taken.len())
}
