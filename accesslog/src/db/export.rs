//! A view of the log as a file, a row at a time.

use std::io::Write;

use rusqlite::Rows;
use serde_json::Value;

use super::Log;
use super::parquet::{self, Failure};
use super::sql::json;
use crate::{Error, Result};

pub const VIEWS: [&str; 6] = ["events", "sessions", "offers", "accesses", "outcomes", "trials"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Csv,
    Parquet,
}

impl Log {
    /// Writes one of [`VIEWS`], for the sessions that started in a period given in RFC 3339.
    pub fn export(
        &self,
        view: &str,
        period: [&str; 2],
        format: Format,
        to: impl Write + Send,
    ) -> Result<()> {
        let view = VIEWS
            .iter()
            .find(|known| **known == view)
            .ok_or_else(|| Error::Export(format!("there is no view `{view}`").into()))?;
        let columns: Vec<(String, String)> =
            (self.db.prepare("SELECT name, type FROM pragma_table_info(?1)")?)
                .query_map([view], |row| row.try_into())?
                .collect::<Result<_, _>>()?;
        let mut query = self.db.prepare(&format!(
            "SELECT * FROM {view} WHERE +session IN (SELECT session FROM sessions WHERE started >= ?1 AND started < ?2)"
        ))?;
        let (rows, names) =
            (query.query(period)?, Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())));
        match format {
            Format::JsonLines => json_lines(&names, rows, to),
            Format::Csv => csv(&names, rows, to),
            Format::Parquet => parquet::write(&columns, rows, to),
        }
        .map_err(Error::Export)
    }
}

fn json_lines(names: &[&str], mut rows: Rows, mut to: impl Write) -> Result<(), Failure> {
    while let Some(row) = rows.next()? {
        for (at, name) in names.iter().enumerate() {
            write!(to, "{}\"{name}\":{}", if at == 0 { '{' } else { ',' }, json(row.get_ref(at)?))?;
        }
        to.write_all(b"}\n")?;
    }
    Ok(to.flush()?)
}

fn csv(names: &[&str], mut rows: Rows, to: impl Write) -> Result<(), Failure> {
    let mut to = csv::Writer::from_writer(to);
    to.write_record(names)?;
    while let Some(row) = rows.next()? {
        for at in 0..names.len() {
            to.write_field(match json(row.get_ref(at)?) {
                Value::Null => String::new(),
                // A spreadsheet would run it.
                Value::String(text)
                    if text.starts_with(['\t', '\r'])
                        || text.trim_start().starts_with(['=', '+', '-', '@']) =>
                {
                    format!("'{text}")
                }
                Value::String(text) => text,
                number => number.to_string(),
            })?;
        }
        to.write_record(None::<&[u8]>)?;
    }
    Ok(to.flush()?)
}
