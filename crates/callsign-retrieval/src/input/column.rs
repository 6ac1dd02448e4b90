//! Finds the wanted columns among the names that a file has.

use unicode_normalization::UnicodeNormalization;

use super::InputError;

/// A column of a table, or a key of a JSON object.
pub(crate) struct Column {
    /// What messages call it.
    pub(crate) what: &'static str,
    /// Its names, in ranks: a name counts only where none of an earlier rank is present.
    pub(crate) names: &'static [&'static [&'static str]],
    pub(crate) required: bool,
}

/// One record, with a cell for each wanted column that the file has.
#[derive(Debug)]
pub(crate) struct Row<const N: usize> {
    pub(crate) line: usize,
    pub(crate) cells: [Option<String>; N],
    /// The name of a column that was not asked for, if there is one.
    pub(crate) other: Option<String>,
}

/// Where the wanted columns are.
pub(super) struct Layout<const N: usize> {
    pub(super) places: [Option<usize>; N],
    pub(super) other: Option<String>,
}

/// The one spelling of an id. macOS writes an accent in a file's name as a character of its own.
pub(crate) fn canonical_id(id: &str) -> String {
    id.trim().nfc().collect()
}

/// Whether two names differ only in letter case and punctuation. `_id` is not `id`.
fn same_name(a: &str, b: &str) -> bool {
    let letters =
        |name| str::chars(name).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    a.starts_with('_') == b.starts_with('_') && letters(a).eq(letters(b))
}

impl Column {
    /// The places of the names of the best rank that is present.
    fn places(&self, names: &[String]) -> Vec<usize> {
        let of_rank = |rank: &&[&str]| -> Vec<usize> {
            (0..names.len())
                .filter(|&place| rank.iter().any(|name| same_name(name, names[place].trim())))
                .collect()
        };
        self.names.iter().map(of_rank).find(|places| !places.is_empty()).unwrap_or_default()
    }

    pub(super) fn is_among(&self, names: &[String]) -> bool {
        !self.places(names).is_empty()
    }

    fn usual_name(&self) -> &'static str {
        self.names.iter().copied().flatten().next().unwrap_or(&self.what)
    }

    /// The id in `cell`, refusing one that is empty or that a spreadsheet has rounded.
    pub(crate) fn id(&self, line: usize, cell: Option<String>) -> Result<String, InputError> {
        let id = cell.as_deref().unwrap_or_default().trim();
        let rounded = id.contains("E+") && id.replace(',', ".").parse::<f64>().is_ok();
        if id.is_empty() {
            Err(InputError::at(line, format!("the {} is empty", self.what)))
        } else if rounded {
            let advice = "format the column as text and export it again";
            Err(InputError::at(
                line,
                format!("the {} {id:?} has been rounded by a spreadsheet; {advice}", self.what),
            ))
        } else {
            Ok(canonical_id(id))
        }
    }

    /// Refuses ids that are all like `12.0`, as from a data frame, for they would match nothing.
    pub(crate) fn check_not_floats<const N: usize>(
        &self,
        rows: &[Row<N>],
        place: usize,
    ) -> Result<(), InputError> {
        let whole =
            |row: &Row<N>| row.cells[place].as_ref()?.strip_suffix(".0")?.parse::<u64>().ok();
        match rows.first().and_then(|row| Some((row.line, whole(row)?))) {
            Some((line, id)) if rows.iter().all(|row| whole(row).is_some()) => {
                let cause = format!(
                    "every {} ends in .0, so {id}.0 may mean {id}; export the column as text",
                    self.what
                );
                Err(InputError::at(line, cause))
            }
            _ => Ok(()),
        }
    }
}

impl<const N: usize> Layout<N> {
    pub(super) fn of(
        columns: &[Column; N],
        names: &[String],
        line: usize,
    ) -> Result<Self, InputError> {
        let mut places = [None; N];
        for (place, column) in places.iter_mut().zip(columns) {
            let what = column.what;
            *place = match column.places(names)[..] {
                [only] => Some(only),
                [] if !column.required => None,
                [] => {
                    let cause = format!(
                        "none of {names:?} is the {what}; name it {:?}",
                        column.usual_name()
                    );
                    return Err(InputError::at(line, cause));
                }
                [a, b, ..] => {
                    let cause = format!(
                        "both {:?} and {:?} could be the {what}; rename one",
                        names[a], names[b]
                    );
                    return Err(InputError::at(line, cause));
                }
            };
        }
        let other = names
            .iter()
            .enumerate()
            .find(|(place, name)| !name.is_empty() && !places.contains(&Some(*place)));
        Ok(Self { places, other: other.map(|(_, name)| name.clone()) })
    }
}
