//! Reads outcomes from JSON Lines or CSV, with a session and its outcomes in each row.

use csv::StringRecord;
use serde_json::Value;

use super::{MarkRole, Outcome, key};
use crate::SessionId;

/// The headings that mark the column of session ids.
const SESSION_COLUMNS: [&str; 3] = ["session", "session_id", "lockmount_session"];

/// Why a file of outcomes cannot be read, and where.
#[derive(Debug, thiserror::Error)]
#[error("{line}: {problem}")]
pub struct OutcomeFileError {
    /// The number of the line, from 1.
    pub line: usize,
    /// What is wrong there.
    pub problem: String,
}

impl OutcomeFileError {
    fn at(line: usize, problem: impl ToString) -> Self {
        Self { line, problem: problem.to_string() }
    }
}

type Result<T> = std::result::Result<T, OutcomeFileError>;

/// The rows of a file of either format.
struct Sheet {
    rows: Vec<SheetRow>,
    /// The decimal mark that goes with the format, for a file whose numbers do not show theirs.
    usual_mark: Option<char>,
}

struct SheetRow {
    line: usize,
    cells: Vec<Cell>,
}

struct Cell {
    column: String,
    text: String,
}

/// Parses a file of outcomes. If `only` names any columns, the others are left out.
///
/// A cell that is empty, or has a word such as `N/A`, gives no outcome.
pub fn parse_file(text: &str, only: &[String]) -> Result<Vec<Outcome>> {
    let is_json = text.trim_start().starts_with(['{', '[']);
    let sheet = if is_json { Sheet::from_json(text)? } else { Sheet::from_csv(text)? };
    let only: Vec<String> = only.iter().map(|name| key(name)).collect();
    let is_wanted = |cell: &Cell| only.is_empty() || only.contains(&key(&cell.column));
    let decimal_mark = sheet.decimal_mark(is_wanted);

    let mut outcomes = Vec::new();
    for row in &sheet.rows {
        let session = row.session()?;
        for cell in &row.cells {
            if is_session_column(&cell.column) || cell.text.trim().is_empty() || !is_wanted(cell) {
                continue;
            }
            let outcome =
                Outcome::parse_with_mark(&session, &cell.column, &cell.text, decimal_mark)
                    .map_err(|problem| OutcomeFileError::at(row.line, problem))?;
            if outcome.value.is_some() {
                outcomes.push(outcome);
            }
        }
    }
    match only.iter().find(|name| outcomes.iter().all(|outcome| outcome.key != **name)) {
        Some(absent) => Err(OutcomeFileError::at(1, format!("there are no values for `{absent}`"))),
        None => Ok(outcomes),
    }
}

fn is_session_column(name: &str) -> bool {
    SESSION_COLUMNS.contains(&key(name).as_str())
}

impl SheetRow {
    fn session(&self) -> Result<SessionId> {
        let cell = self.cells.iter().find(|cell| is_session_column(&cell.column));
        let id =
            &cell.ok_or_else(|| OutcomeFileError::at(self.line, "there is no `session`"))?.text;
        id.trim()
            .parse()
            .map_err(|_| OutcomeFileError::at(self.line, format!("`{id}` is not a session's id")))
    }
}

impl Sheet {
    /// Returns the mark that some wanted cell can only be using for a fraction, or else the usual
    /// one.
    fn decimal_mark(&self, is_wanted: impl Fn(&Cell) -> bool) -> Option<char> {
        let is_decimal = |mark: &char| {
            let mut cells = self.rows.iter().flat_map(|row| &row.cells);
            cells.any(|cell| {
                is_wanted(cell) && MarkRole::of(*mark, &cell.text) == Some(MarkRole::Decimal)
            })
        };
        [',', '.'].into_iter().find(is_decimal).or(self.usual_mark)
    }

    /// Reads a series of JSON values, each of which is a row or an array of rows.
    fn from_json(text: &str) -> Result<Self> {
        let mut rows = Vec::new();
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let mut line = 1;
        let mut counted_bytes = 0;
        while let Some(value) = values.next() {
            let value = value.map_err(|error| {
                OutcomeFileError::at(error.line(), format!("this is not JSON: {error}"))
            })?;
            line += text[counted_bytes..values.byte_offset()].matches('\n').count();
            counted_bytes = values.byte_offset();
            for row in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                let Value::Object(fields) = row else {
                    return Err(OutcomeFileError::at(line, "a row must be an object"));
                };
                let cells = fields.iter().map(|(name, value)| Cell {
                    column: name.clone(),
                    text: value.as_str().map_or_else(|| value.to_string(), Into::into),
                });
                rows.push(SheetRow { line, cells: cells.collect() });
            }
        }
        Ok(Self { rows, usual_mark: Some('.') })
    }

    /// Reads CSV. The heading is the first row with a column of sessions, under whichever delimiter
    /// gives such a row.
    fn from_csv(text: &str) -> Result<Self> {
        let is_heading = |row: &StringRecord| row.len() > 1 && row.iter().any(is_session_column);
        let is_blank = |row: &StringRecord| row.iter().all(|cell| cell.trim().is_empty());
        for delimiter in *b",;\t|" {
            let mut reader = csv::ReaderBuilder::new()
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let mut records = reader.records().flatten();
            let Some(heading) = records.find(is_heading) else { continue };
            ensure_distinct_columns(&heading)?;
            let mut rows = Vec::new();
            for record in records.filter(|record| !is_blank(record) && !is_heading(record)) {
                let columns = heading.iter().chain(std::iter::repeat(""));
                let cells = columns
                    .zip(&record)
                    .map(|(column, text)| Cell { column: column.into(), text: text.into() });
                rows.push(SheetRow { line: line_of(&record), cells: cells.collect() });
            }
            // Spreadsheets write `;` where a comma may be the decimal mark.
            return Ok(Self { rows, usual_mark: (delimiter != b';').then_some('.') });
        }
        let problem = "there is no heading with a column `session` and at least one other";
        Err(OutcomeFileError::at(1, problem))
    }
}

fn ensure_distinct_columns(heading: &StringRecord) -> Result<()> {
    let keys: Vec<String> = heading.iter().map(key).filter(|key| !key.is_empty()).collect();
    match keys.iter().find(|key| keys.iter().filter(|other| other == key).count() > 1) {
        Some(twice) => {
            Err(OutcomeFileError::at(line_of(heading), format!("there are two columns `{twice}`")))
        }
        None => Ok(()),
    }
}

fn line_of(record: &StringRecord) -> usize {
    record.position().map_or(1, |position| position.line() as usize)
}
