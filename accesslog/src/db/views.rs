//! The documented views, for a user's own SQL and for exports.

use std::fmt;
use std::io::Write;
use std::path::Path;

use lockmount_skill::text::without_controls;
use lockmount_skill::yaml::{inert_json, is_unprintable};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, Rows};
use serde::Deserialize;
use serde_json::Value;

use super::decisions::{self, DECISIONS_VIEW, DecisionRow};
use super::filter::{Clause, RowFilter};
use super::parquet::{self, ColumnType};
use super::{BUSY_TIMEOUT, open_read_only, sql};
use crate::error::AnyError;
use crate::{Error, Result};

/// One of the views that `docs/log.md` describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogView {
    /// What sessions did with their skills.
    Events,
    /// The sessions.
    Sessions,
    /// The skills that each session had.
    Offers,
    /// What the events were derived from.
    Accesses,
    /// How sessions turned out.
    Outcomes,
    /// Each session's side of each trial.
    Trials,
    /// The commits that sessions made.
    Commits,
}

impl LogView {
    /// Every view.
    pub const ALL: [Self; 7] = [
        Self::Events,
        Self::Sessions,
        Self::Offers,
        Self::Accesses,
        Self::Outcomes,
        Self::Trials,
        Self::Commits,
    ];

    /// Returns the view's name in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Sessions => "sessions",
            Self::Offers => "offers",
            Self::Accesses => "accesses",
            Self::Outcomes => "outcomes",
            Self::Trials => "trials",
            Self::Commits => "commits",
        }
    }
}

impl fmt::Display for LogView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The format of an export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// One JSON object a line.
    JsonLines,
    /// CSV with a heading.
    Csv,
    /// Parquet, compressed with Snappy.
    Parquet,
}

/// The answer to a user's query.
#[derive(Debug)]
pub struct QueryResult {
    /// The name of each column.
    pub columns: Vec<String>,
    /// Each row's values, in the order of the columns. A blob is in hex.
    pub rows: Vec<Vec<Value>>,
}

/// The views of a log.
pub struct Views<'a> {
    pub(super) db: &'a Connection,
    pub(super) home: &'a Path,
}

/// A column of a view, as SQLite describes it.
#[derive(Deserialize)]
struct DeclaredColumn {
    name: String,
    #[serde(rename = "type")]
    declared_type: String,
}

impl Views<'_> {
    /// Runs one statement of a user's, on a connection that can change nothing.
    pub fn query(&self, statement: &str) -> Result<QueryResult> {
        self.query_with(statement, &[])
    }

    /// Does the same, with these rows in the view `decisions`.
    pub fn query_with(&self, statement: &str, decisions: &[DecisionRow]) -> Result<QueryResult> {
        let db = open_read_only(self.home, BUSY_TIMEOUT)?;
        decisions::provide(&db, decisions)?;
        // `ATTACH` and `VACUUM INTO` could write other files, even from a read-only connection.
        db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        let mut statement = db.prepare(statement).map_err(Error::Query)?;
        if !statement.readonly() {
            return Err(Error::NotReadOnly);
        }
        let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
        let rows = statement
            .query_map([], |row| (0..columns.len()).map(|at| row.get_ref(at).map(json)).collect())
            .and_then(Iterator::collect)
            .map_err(Error::Query)?;
        Ok(QueryResult { columns, rows })
    }

    /// Streams the rows of a view that `filter` takes.
    ///
    /// Times are compared to the millisecond, as the views show them.
    pub fn export(
        &self,
        view: LogView,
        filter: &RowFilter,
        format: ExportFormat,
        to: impl Write + Send,
    ) -> Result<()> {
        let clause = Clause::by_start(view, filter).in_table_order();
        write_view(self.db, view.name(), &clause.text(), clause.params(), format, to)
    }
}

impl DecisionRow {
    /// Writes `rows` as an export of the view `decisions`.
    pub fn export(rows: &[Self], format: ExportFormat, to: impl Write + Send) -> Result<()> {
        let db = Connection::open_in_memory()?;
        decisions::provide(&db, rows)?;
        write_view(&db, DECISIONS_VIEW, "ORDER BY rowid", [], format, to)
    }
}

/// Streams the rows of a view that `clause` takes.
fn write_view(
    db: &Connection,
    view: &str,
    clause: &str,
    params: impl Params,
    format: ExportFormat,
    to: impl Write + Send,
) -> Result<()> {
    let describe = "SELECT name, type FROM pragma_table_info(?1)";
    let columns: Vec<DeclaredColumn> = sql::rows(db, describe, [view])?;
    let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    let mut query = db.prepare(&format!("SELECT * FROM {view} {clause}"))?;
    let rows = query.query(params)?;
    let written = match format {
        ExportFormat::JsonLines => write_json_lines(&names, rows, to),
        ExportFormat::Csv => write_csv(&names, rows, to),
        ExportFormat::Parquet => {
            let columns: Vec<_> = columns.iter().map(DeclaredColumn::for_parquet).collect();
            parquet::write(&columns, rows, to)
        }
    };
    written.map_err(Error::Export)
}

impl DeclaredColumn {
    fn for_parquet(&self) -> parquet::Column<'_> {
        let column_type = match self.declared_type.as_str() {
            "INT" | "INTEGER" => ColumnType::Integer,
            "REAL" => ColumnType::Real,
            _ => ColumnType::Text,
        };
        parquet::Column { name: &self.name, column_type }
    }
}

fn json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}

fn write_json_lines(names: &[&str], mut rows: Rows, mut to: impl Write) -> Result<(), AnyError> {
    while let Some(row) = rows.next()? {
        for (index, name) in names.iter().enumerate() {
            let separator = if index == 0 { '{' } else { ',' };
            let value = json(row.get_ref(index)?);
            write!(to, "{separator}\"{name}\":")?;
            if value.as_str().is_some_and(|text| text.contains(is_unprintable)) {
                write!(to, "{}", inert_json(&value.to_string()))?;
            } else {
                write!(to, "{value}")?;
            }
        }
        to.write_all(b"}\n")?;
    }
    Ok(to.flush()?)
}

fn write_csv(names: &[&str], mut rows: Rows, to: impl Write) -> Result<(), AnyError> {
    let mut writer = csv::Writer::from_writer(to);
    writer.write_record(names)?;
    while let Some(row) = rows.next()? {
        for index in 0..names.len() {
            writer.write_field(csv_field(json(row.get_ref(index)?)))?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(writer.flush()?)
}

/// Returns a value as text, with its control characters spelled out, and with a leading `'` if a
/// spreadsheet would run it as a formula.
fn csv_field(value: Value) -> String {
    let is_formula = |text: &str| {
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
    };
    match value {
        Value::Null => String::new(),
        Value::String(text) if is_formula(&text) => format!("'{}", without_controls(&text)),
        Value::String(text) => without_controls(&text).into_owned(),
        number => number.to_string(),
    }
}
