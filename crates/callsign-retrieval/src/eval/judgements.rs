//! Which documents answer which question.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::Path;
use std::str::FromStr;

use unicode_normalization::UnicodeNormalization;

use crate::input::table::{self, Line, MARKS, Separator};
use crate::input::{self, Column, InputError, Row, canonical_id, json};

const QUESTION: Column = Column {
    what: "question id",
    names: &[&["query-id", "qid", "question-id", "topic-id"], &["query", "question", "topic"]],
    required: true,
};
const DOCUMENT: Column = Column {
    what: "document id",
    names: &[
        &["corpus-id", "doc-id", "document-id", "docno", "did", "passage-id", "pid"],
        &["doc", "document", "passage"],
    ],
    required: true,
};
const GRADE: Column = Column {
    what: "score",
    names: &[&[
        "score",
        "relevance",
        "rel",
        "relevant",
        "grade",
        "label",
        "rating",
        "judgement",
        "judgment",
    ]],
    required: false,
};
const COLUMNS: [Column; 3] = [QUESTION, DOCUMENT, GRADE];
const ADD_HEADER: &str = "start the file with a header that names query-id, corpus-id and score";

/// The grades of one question's documents.
pub(crate) type Grades = BTreeMap<String, i32>;

/// How relevant documents are to questions. A grade of 1 or more is relevant, and higher is better.
///
/// It reads BEIR's TSV, TREC qrels, CSV and JSON lines, and tells them apart by their content.
///
/// ```
/// use callsign_retrieval::Judgements;
///
/// let trec: Judgements = "q1 0 refunds.md 2".parse()?;
/// let csv: Judgements = "Judged in May\n\nDoc ID;Query ID;Relevance\nrefunds.md;q1;2".parse()?;
/// assert_eq!(trec, csv);
/// # Ok::<(), callsign_retrieval::InputError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Judgements(BTreeMap<String, Grades>);

impl Judgements {
    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, InputError> {
        input::read(path.as_ref(), str::parse)
    }

    /// Each question id, document id and grade, in the order of the ids.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, i32)> {
        self.0.iter().flat_map(|(question, grades)| {
            grades
                .iter()
                .map(move |(document, &grade)| (question.as_str(), document.as_str(), grade))
        })
    }

    pub(crate) fn of(&self, question: &str) -> Option<&Grades> {
        self.0.get(question)
    }

    pub(crate) fn questions(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// Collects question ids, document ids and grades. Of two grades for one pair, the later counts.
impl<Q: AsRef<str>, D: AsRef<str>> FromIterator<(Q, D, i32)> for Judgements {
    fn from_iter<I: IntoIterator<Item = (Q, D, i32)>>(judgements: I) -> Self {
        let mut all = Self::default();
        for (question, document, grade) in judgements {
            let grades = all.0.entry(canonical_id(question.as_ref())).or_default();
            grades.insert(canonical_id(document.as_ref()), grade);
        }
        all
    }
}

impl FromStr for Judgements {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let rows = rows(&input::tidy_records(text))?;
        QUESTION.check_not_floats(&rows, 0).and(DOCUMENT.check_not_floats(&rows, 1))?;
        let graded = rows.iter().any(|row| row.cells[2].is_some());
        let mut seen = BTreeMap::new();
        for Row { line, cells: [question, document, cell], other } in rows {
            let pair = (QUESTION.id(line, question)?, DOCUMENT.id(line, document)?);
            let grade = match (graded, other) {
                (true, _) => grade(cell.as_deref().unwrap_or_default())
                    .map_err(|cause| InputError::at(line, cause))?,
                (false, None) => 1,
                (false, Some(other)) => {
                    let cause = format!(
                        "there is no score, unless {other:?} is it; name that \"score\" or remove it"
                    );
                    return Err(InputError::at(line, cause));
                }
            };
            match seen.entry(pair) {
                Entry::Vacant(entry) => _ = entry.insert((grade, line)),
                Entry::Occupied(entry) if entry.get().0 == grade => {}
                Entry::Occupied(entry) => {
                    let ((question, document), (earlier, there)) = (entry.key(), entry.get());
                    let pair = format!("document {document:?} for question {question:?}");
                    return Err(InputError::at(
                        line,
                        format!("{pair} scores {grade} here and {earlier} on line {there}"),
                    ));
                }
            }
        }
        if seen.is_empty() {
            return Err(InputError::new("there are no judgements"));
        }
        Ok(seen
            .into_iter()
            .map(|((question, document), (grade, _))| (question, document, grade))
            .collect())
    }
}

fn rows(text: &str) -> Result<Vec<Row<3>>, InputError> {
    if json::is_json(text) {
        return json::rows(text, &COLUMNS);
    }
    let is_data = |row: &Row<3>| row.cells[2].as_deref().is_some_and(|cell| grade(cell).is_ok());
    table::rows(text, &COLUMNS, is_data)?.map_or_else(|| by_position(text), Ok)
}

fn grade(cell: &str) -> Result<i32, String> {
    let text = cell
        .trim()
        .nfkc()
        .collect::<String>()
        .to_lowercase()
        .replace('\u{2212}', "-")
        .replace(',', ".");
    match (text.as_str(), text.parse::<f64>()) {
        ("true" | "yes", _) => Ok(1),
        ("false" | "no", _) => Ok(0),
        ("", _) => {
            Err("the score is empty; write 0 for a document that is not relevant".to_owned())
        }
        (_, Ok(grade)) if f64::from(grade as i32) == grade => Ok(grade as i32),
        _ => Err(format!("the score {cell:?} is not a whole number")),
    }
}

/// Reads a file with no header: question, document and grade, with TREC's iteration second or not.
fn by_position(text: &str) -> Result<Vec<Row<3>>, InputError> {
    let mut lines = split_unnamed(text)?;
    let is_data = |line: &Line| {
        line.cells.len() >= 3 && line.cells.last().is_some_and(|cell| grade(cell).is_ok())
    };
    let Some(first) = lines.iter().find(|line| is_data(line)) else {
        let cause = format!("this is not a question id, a document id and a score; {ADD_HEADER}");
        return lines
            .first()
            .map_or(Ok(Vec::new()), |line| Err(InputError::at(line.number, cause)));
    };
    let (start, width) = (first.number, first.cells.len());
    let is_title =
        |line: &Line| line.cells.len() != width && !line.cells.concat().contains(char::is_numeric);
    lines.retain(|line| line.number >= start || !is_title(line));

    if width == 3 && lines.iter().all(|line| line.cells.len() == 3 && has_usual_iteration(line)) {
        let cause = format!(
            "this is TREC's format without the score, or else every document is 0; {ADD_HEADER}"
        );
        return Err(InputError::at(start, cause));
    }
    let row = |line: Line| {
        let refuse =
            |cause: String| Err(InputError::at(line.number, format!("{cause}; {ADD_HEADER}")));
        let cells = match &line.cells[..] {
            cells if line.number < start && cells.len() == width => {
                return refuse(format!(
                    "{cells:?} is neither a judgement nor a header with known names"
                ));
            }
            cells if cells.len() != width => {
                return refuse(format!(
                    "line {start} has {width} columns and this line has {}",
                    cells.len()
                ));
            }
            [question, document, grade] => [question, document, grade],
            [question, iteration, document, grade]
                if has_usual_iteration(&line) || is_round(iteration) =>
            {
                [question, document, grade]
            }
            [_, second, _, _] => {
                return refuse(format!("TREC's format has 0 in the second column, not {second:?}"));
            }
            _ => return refuse(format!("judgements have 3 or 4 columns, not {width}")),
        };
        Ok(Row { line: line.number, cells: cells.map(|cell| Some(cell.clone())), other: None })
    };
    lines.into_iter().map(row).collect()
}

fn has_usual_iteration(line: &Line) -> bool {
    line.cells.get(1).is_some_and(|cell| ["0", "Q0", "q0"].contains(&cell.as_str()))
}

/// Some TREC tracks put the round of judging, such as 4.5, in the second column.
fn is_round(cell: &str) -> bool {
    cell.parse::<f32>().is_ok_and(|round| (0.0..10.0).contains(&round))
}

/// Splits at the separator that gives most lines the columns of a judgement.
fn split_unnamed(text: &str) -> Result<Vec<Line>, InputError> {
    let spaced = table::split(text, 1, Separator::Spaces)?;
    // TREC files mix tabs and spaces.
    if spaced.iter().all(|line| line.cells.len() == 4 && has_usual_iteration(line)) {
        return Ok(spaced);
    }
    let divides = |mark: &u8| {
        let marked =
            text.lines().filter(|line| line.bytes().filter(|byte| byte == mark).count() >= 2);
        marked.count() * 2 >= spaced.len()
    };
    MARKS
        .into_iter()
        .find(divides)
        .map_or(Ok(spaced), |mark| table::split(text, 1, Separator::Mark(mark)))
}
