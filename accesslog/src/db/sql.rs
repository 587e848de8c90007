//! An analyst's own query, which can change nothing.

use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use serde_json::Value;

use super::{Log, PATIENCE, read_only};
use crate::{Error, Result};

#[derive(Debug)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl Log {
    /// Runs one statement.
    pub fn sql(&self, query: &str) -> Result<Rows> {
        let db = read_only(&self.home)?;
        db.busy_timeout(PATIENCE)?;
        // `ATTACH` and `VACUUM INTO` could write other files, even from a read-only connection.
        db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        let mut statement = db.prepare(query).map_err(Error::Query)?;
        if !statement.readonly() {
            return Err(Error::NotReadOnly);
        }
        let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
        let rows = statement
            .query_map([], |row| (0..columns.len()).map(|at| row.get_ref(at).map(json)).collect())
            .and_then(Iterator::collect)
            .map_err(Error::Query)?;
        Ok(Rows { columns, rows })
    }
}

pub(super) fn json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => {
            bytes.iter().map(|b| format!("{b:02x}")).collect::<String>().into()
        }
    }
}
