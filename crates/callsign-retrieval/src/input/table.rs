//! Records in text that is divided by a separator.

use super::column::Layout;
use super::{Column, InputError, LineCounter, Row};

/// How far down a header may be.
const HEADER_WITHIN_LINES: usize = 50;

/// The characters that can divide cells, the least likely to be data first.
pub(crate) const MARKS: [u8; 4] = *b"\t;|,";

/// What divides cells.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Separator {
    Mark(u8),
    Spaces,
}

/// A record before its columns are known. It has no empty cell at its end.
#[derive(Debug)]
pub(crate) struct Line {
    pub(crate) number: usize,
    pub(crate) cells: Vec<String>,
}

impl Line {
    fn new<'a>(number: usize, cells: impl Iterator<Item = &'a str>) -> Self {
        let mut cells: Vec<String> = cells.map(|cell| unwrap(cell).to_owned()).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Self { number, cells }
    }

    /// Whether it is empty, a comment or the rule under a header. `#7` can be an id.
    fn is_filler(&self) -> bool {
        let comment = |first: &String| match first.strip_prefix('#') {
            Some(rest) => self.cells.len() == 1 || !rest.starts_with(char::is_alphanumeric),
            None => false,
        };
        let rule = |cell: &String| cell.chars().all(|c| "-=:".contains(c));
        self.cells.first().is_some_and(comment) || self.cells.iter().all(rule)
    }
}

/// A cell without padding, the quotes that padding hid, or a spreadsheet's `="…"` for "keep as text".
fn unwrap(cell: &str) -> &str {
    let trimmed = cell.trim();
    let opened = trimmed
        .strip_prefix("=\"")
        .or_else(|| trimmed.strip_prefix('"').filter(|_| cell.starts_with(' ')));
    opened.and_then(|rest| rest.strip_suffix('"')).unwrap_or(trimmed)
}

/// The records of `text` that hold data. Its first line has the number `first_line`.
pub(crate) fn split(
    text: &str,
    first_line: usize,
    separator: Separator,
) -> Result<Vec<Line>, InputError> {
    let mut lines = match separator {
        Separator::Mark(mark) => split_at_mark(text, first_line, mark)?,
        Separator::Spaces => (first_line..)
            .zip(text.lines())
            .map(|(number, line)| Line::new(number, line.split_whitespace()))
            .collect(),
    };
    lines.retain(|line| !line.is_filler());
    Ok(lines)
}

fn split_at_mark(text: &str, first_line: usize, mark: u8) -> Result<Vec<Line>, InputError> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(mark)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut counter, mut record) = (LineCounter::new(text, first_line), csv::StringRecord::new());
    let (mut lines, mut start) = (Vec::new(), 0);
    while reader.read_record(&mut record).map_err(|error| InputError::new(error.to_string()))? {
        let end = reader.position().byte() as usize;
        let raw = text.get(start..end).unwrap_or_default().trim_start_matches('\n');
        let number = counter.line_at(end - raw.len());
        // The reader forgives a quote that is left open, and takes the next rows into the cell.
        let closed = |cell: &str| raw.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        if record.iter().any(|cell| cell.contains('\n') && !closed(cell)) {
            return Err(InputError::at(number, "a quote is opened and not closed"));
        }
        lines.push(Line::new(number, record.iter()));
        start = end;
    }
    Ok(lines)
}

/// A line that names the required columns.
struct Header<'a> {
    line: Line,
    separator: Separator,
    above: &'a str,
    below: &'a str,
}

fn find_header<'a>(text: &'a str, columns: &[Column], separator: Separator) -> Option<Header<'a>> {
    let mut offset = 0;
    (1..=HEADER_WITHIN_LINES).zip(text.split_inclusive('\n')).find_map(|(number, raw)| {
        let (above, below) = (&text[..offset], &text[offset + raw.len()..]);
        offset += raw.len();
        let line = split(raw.trim_start_matches('#'), number, separator).ok()?.pop()?;
        let named = columns.iter().all(|column| !column.required || column.is_among(&line.cells));
        // Prose has spaces too, so it takes more for such a line to be a header.
        let fits = || {
            let next = below.lines().find(|next| next.chars().any(char::is_alphanumeric));
            next.is_none_or(|next| next.split_whitespace().count() == line.cells.len())
        };
        (named && (separator != Separator::Spaces || fits())).then_some(Header {
            line,
            separator,
            above,
            below,
        })
    })
}

/// The records under a header, or `None` if no line names the required columns.
///
/// What is above the header is a title, unless `is_data` says otherwise of it.
pub(crate) fn rows<const N: usize>(
    text: &str,
    columns: &[Column; N],
    is_data: impl Fn(&Row<N>) -> bool,
) -> Result<Option<Vec<Row<N>>>, InputError> {
    let mut separators = MARKS.map(Separator::Mark).into_iter().chain([Separator::Spaces]);
    let Some(Header { line: header, separator, above, below }) =
        separators.find_map(|separator| find_header(text, columns, separator))
    else {
        return Ok(None);
    };
    let Layout { places, other } = Layout::of(columns, &header.cells, header.number)?;
    let row = |line: &Line| Row {
        line: line.number,
        cells: places
            .map(|place| place.map(|place| line.cells.get(place).cloned().unwrap_or_default())),
        other: other.clone(),
    };

    let titles = split(above, 1, separator).unwrap_or_default();
    if let Some(line) =
        titles.iter().find(|line| line.cells.len() == header.cells.len() && is_data(&row(line)))
    {
        let cause =
            format!("this looks like data, but the header is below it, on line {}", header.number);
        return Err(InputError::at(line.number, cause));
    }

    let mut rows = Vec::new();
    for line in
        split(below, header.number + 1, separator)?.iter().filter(|line| line.cells != header.cells)
    {
        let (found, expected) = (line.cells.len(), header.cells.len());
        if found > expected || (found < expected && (found == 1 || separator == Separator::Spaces))
        {
            let advice = if found > expected {
                "quote a cell that holds the separator"
            } else {
                "check its separator, and fill every cell"
            };
            let cause =
                format!("the header has {expected} columns and this line has {found}; {advice}");
            return Err(InputError::at(line.number, cause));
        }
        rows.push(row(line));
    }
    Ok(Some(rows))
}
