//! What an evaluation asks.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use crate::input::table::{self, Line, MARKS, Separator};
use crate::input::{self, Column, InputError, Row, canonical_id, json};

const ID: Column = Column {
    what: "question id",
    names: &[&["_id"], &["query-id", "qid", "question-id", "topic-id"], &["id"]],
    required: true,
};
const TEXT: Column = Column {
    what: "question",
    names: &[&["text", "query", "question", "query-text", "question-text"], &["title"]],
    required: true,
};
const COLUMNS: [Column; 2] = [ID, TEXT];

/// Questions with their ids, in the order given.
///
/// It reads BEIR's `queries.jsonl`, and CSV or TSV with an id and a question in each row.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Questions(Vec<(String, String)>);

impl Questions {
    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, InputError> {
        input::read(path.as_ref(), str::parse)
    }

    /// Each id and question.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(id, text)| (id.as_str(), text.as_str()))
    }
}

/// Collects ids and questions. Of two questions with one id, the later counts.
impl<I: AsRef<str>, T: Into<String>> FromIterator<(I, T)> for Questions {
    fn from_iter<Q: IntoIterator<Item = (I, T)>>(questions: Q) -> Self {
        let (mut all, mut places) = (Vec::new(), HashMap::new());
        for (id, text) in questions {
            let question = (canonical_id(id.as_ref()), text.into());
            let place = *places.entry(question.0.clone()).or_insert(all.len());
            match all.get_mut(place) {
                Some(earlier) => *earlier = question,
                None => all.push(question),
            }
        }
        Self(all)
    }
}

impl FromStr for Questions {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let (mut questions, mut seen) = (Vec::new(), HashMap::new());
        let rows = rows(&input::tidy_records(text))?;
        ID.check_not_floats(&rows, 0)?;
        for Row { line, cells: [id, text], .. } in rows {
            let (id, text) = (ID.id(line, id)?, text.unwrap_or_default().trim().to_owned());
            if text.is_empty() {
                return Err(InputError::at(line, format!("question {id:?} is empty")));
            }
            let (earlier, there) = seen.entry(id.clone()).or_insert_with(|| (text.clone(), line));
            if *earlier != text {
                return Err(InputError::at(
                    line,
                    format!("another question has the id {id:?}, on line {there}"),
                ));
            }
            questions.push((id, text));
        }
        if questions.is_empty() {
            return Err(InputError::new("there are no questions"));
        }
        Ok(questions.into_iter().collect())
    }
}

fn rows(text: &str) -> Result<Vec<Row<2>>, InputError> {
    if json::is_json(text) {
        return json::rows(text, &COLUMNS);
    }
    let is_data =
        |row: &Row<2>| row.cells[0].as_deref().is_some_and(|id| id.contains(char::is_numeric));
    table::rows(text, &COLUMNS, is_data)?.map_or_else(|| by_position(text), Ok)
}

/// Reads a file with no header. The separator is the one that follows the last line's id.
fn by_position(text: &str) -> Result<Vec<Row<2>>, InputError> {
    let last =
        text.lines().rfind(|line| line.contains(char::is_alphanumeric) && !json::is_comment(line));
    let mark =
        last.and_then(|line| line.bytes().find(|byte| MARKS.contains(byte))).unwrap_or(b'\t');
    let row = |Line { number, cells }| match <[String; 2]>::try_from(cells) {
        Ok(cells) => Ok(Row { line: number, cells: cells.map(Some), other: None }),
        Err(cells) => {
            let advice = "quote a question that holds the separator, or start the file with the header id,text";
            Err(InputError::at(
                number,
                format!("expected 2 columns, id and question, not {}; {advice}", cells.len()),
            ))
        }
    };
    table::split(text, 1, Separator::Mark(mark))?.into_iter().map(row).collect()
}
