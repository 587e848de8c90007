//! How sessions turned out, as people type it and as spreadsheets save it.

use serde_json::Value as Json;

use crate::SessionId;

/// Outcomes that every session has by itself.
pub const DURATION: &str = "duration";
pub const EXIT_CODE: &str = "exit_code";

const SESSION_COLUMNS: [&str; 3] = ["session", "session_id", "lockmount_session"];
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "null", "none", "nan", "-"];

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub session: SessionId,
    pub key: String,
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Boolean(bool),
    Number(f64),
}

impl Value {
    pub fn number(self) -> f64 {
        match self {
            Self::Boolean(is_true) => is_true.into(),
            Self::Number(number) => number,
        }
    }

    /// None for a value that is missing. `decimal` is the file's decimal mark, if that is known.
    fn parse(text: &str, decimal: Option<char>) -> Result<Option<Self>, String> {
        let word = text.trim().trim_start_matches('\'').to_lowercase().replace('−', "-");
        let is_grouped =
            |mark| Some(mark) != decimal && could_be_thousands(&word, mark) == Some(true);
        let number = word
            .replace(decimal.unwrap_or('.'), ".")
            .parse()
            .ok()
            .filter(|it: &f64| it.is_finite());
        match &*word {
            "true" | "yes" | "y" | "t" => Ok(Some(Self::Boolean(true))),
            "false" | "no" | "n" | "f" => Ok(Some(Self::Boolean(false))),
            _ if MISSING.contains(&&*word) => Ok(None),
            _ if is_grouped(',') || is_grouped('.') => Err(format!(
                "`{text}` could be thousands or a fraction; write it with no grouping mark"
            )),
            _ => number
                .map(|it| Some(Self::Number(it)))
                .ok_or_else(|| format!("`{text}` is not true, false or a plain number")),
        }
    }
}

/// None unless `text` is a number with one `mark` in it.
fn could_be_thousands(text: &str, mark: char) -> Option<bool> {
    let (whole, rest) = text.trim().trim_start_matches(['\'', '-', '−', '+']).split_once(mark)?;
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (is_digits(whole) && is_digits(rest))
        .then(|| rest.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0")
}

/// Keys are compared as a spreadsheet's headings vary: `PR Merged` is `pr_merged`.
pub fn key(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join("_").to_lowercase()
}

impl Outcome {
    pub fn parse(session: &SessionId, name: &str, value: &str) -> Result<Self, String> {
        Self::with_mark(session, name, value, Some('.'))
    }

    fn with_mark(
        session: &SessionId,
        name: &str,
        value: &str,
        decimal: Option<char>,
    ) -> Result<Self, String> {
        let key = key(name);
        if key.is_empty() {
            return Err(format!("`{value}` is under no name"));
        } else if [DURATION, EXIT_CODE].contains(&&*key) {
            return Err(format!(
                "`{key}` is recorded by lockmount itself; give yours another name"
            ));
        }
        let value = Value::parse(value, decimal).map_err(|problem| format!("{key}: {problem}"))?;
        Ok(Self { session: session.clone(), key, value })
    }

    /// Reads JSON Lines or CSV, with a session and its outcomes in each row. With `only`, other
    /// columns are left out. An empty cell changes nothing. An error has its line.
    pub fn parse_file(text: &str, only: &[String]) -> Result<Vec<Self>, (usize, String)> {
        let (rows, usual_mark) = if text.trim_start().starts_with(['{', '[']) {
            (json_rows(text)?, Some('.'))
        } else {
            csv_rows(text)?
        };
        let only = Vec::from_iter(only.iter().map(|name| key(name)));
        let cells = rows
            .iter()
            .flat_map(|(_, cells)| cells)
            .filter(|(name, _)| only.is_empty() || only.contains(&key(name)));
        let is_decimal = |mark: &char| {
            cells.clone().any(|(_, cell)| could_be_thousands(cell, *mark) == Some(false))
        };
        let decimal = [',', '.'].into_iter().find(is_decimal).or(usual_mark);
        let mut outcomes = Vec::new();
        for (line, cells) in rows {
            let is_session = |(name, _): &&(String, String)| SESSION_COLUMNS.contains(&&*key(name));
            let (_, id) =
                cells.iter().find(is_session).ok_or((line, "there is no `session`".into()))?;
            let session =
                id.trim().parse().map_err(|_| (line, format!("`{id}` is not a session's id")))?;
            let is_wanted = |cell: &&(String, String)| {
                !is_session(cell)
                    && !cell.1.trim().is_empty()
                    && (only.is_empty() || only.contains(&key(&cell.0)))
            };
            for (name, value) in cells.iter().filter(is_wanted) {
                let outcome =
                    Self::with_mark(&session, name, value, decimal).map_err(|it| (line, it))?;
                outcomes.extend(outcome.value.is_some().then_some(outcome));
            }
        }
        match only.iter().find(|name| !outcomes.iter().any(|it| it.key == **name)) {
            Some(absent) => Err((1, format!("there are no values for `{absent}`"))),
            None => Ok(outcomes),
        }
    }
}

/// Each with its line, and its cells with their names.
type Rows = Vec<(usize, Vec<(String, String)>)>;

fn json_rows(text: &str) -> Result<Rows, (usize, String)> {
    let (mut rows, mut values) =
        (Rows::new(), serde_json::Deserializer::from_str(text).into_iter::<Json>());
    let (mut line, mut counted) = (1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(|error| (error.line(), format!("this is not JSON: {error}")))?;
        line += text[std::mem::replace(&mut counted, values.byte_offset())..counted]
            .matches('\n')
            .count();
        for row in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            let cell = |(name, it): (&String, &Json)| {
                (name.clone(), it.as_str().map_or_else(|| it.to_string(), Into::into))
            };
            rows.push((
                line,
                row.as_object()
                    .ok_or((line, "a row must be an object".into()))?
                    .iter()
                    .map(cell)
                    .collect(),
            ));
        }
    }
    Ok(rows)
}

/// The heading is the first row with a session's column, under whichever delimiter gives one. With
/// the rows comes the decimal mark that goes with that delimiter.
fn csv_rows(text: &str) -> Result<(Rows, Option<char>), (usize, String)> {
    let is_heading = |row: &csv::StringRecord| {
        row.len() > 1 && row.iter().any(|cell| SESSION_COLUMNS.contains(&&*key(cell)))
    };
    for delimiter in *b",;\t|" {
        let mut reader = csv::ReaderBuilder::new();
        let mut reader = reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut records = reader.records().flatten();
        let Some(heading) = records.find(is_heading) else { continue };
        let names = Vec::from_iter(heading.iter().map(key).filter(|name| !name.is_empty()));
        let line = |row: &csv::StringRecord| row.position().map_or(1, |at| at.line() as usize);
        if let Some(twice) =
            names.iter().find(|name| names.iter().filter(|other| other == name).count() > 1)
        {
            return Err((line(&heading), format!("there are two columns `{twice}`")));
        }
        let filled = records
            .filter(|row| row.iter().any(|cell| !cell.trim().is_empty()) && !is_heading(row));
        let rows = Rows::from_iter(filled.map(|row| {
            let names = heading.iter().chain(std::iter::repeat(""));
            (line(&row), names.zip(&row).map(|(name, cell)| (name.into(), cell.into())).collect())
        }));
        return Ok((rows, (delimiter != b';').then_some('.')));
    }
    Err((1, "there is no heading with a column `session` and at least one other".into()))
}
