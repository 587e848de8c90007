//! Reads typed values from the registry's text columns.

use lockmount_skill::Routes;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Result, Row};
use serde::de::DeserializeOwned;

/// Reads a row's columns by their names. Each value is validated by its type, as in any other file.
pub(super) trait Columns {
    /// Reads a value that is stored as the text that it is serialised to.
    fn parsed<T: DeserializeOwned>(&self, column: &str) -> Result<T>;

    /// Reads such a value from a column that may be null.
    fn parsed_or_null<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;

    /// Reads a column that holds JSON, or is null.
    fn json_or_null<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;

    /// Reads a column that a migration has added, or gives the default if the registry lacks it.
    fn added_later<T: FromSql + Default>(&self, column: &str) -> Result<T>;

    /// Reads routes that are separated by commas, leaving out any that this release does not know.
    fn routes(&self, column: &str) -> Result<Routes>;
}

impl Columns for Row<'_> {
    fn parsed<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.get(column).map(|Parsed(value)| value)
    }

    fn parsed_or_null<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<_, Option<Parsed<T>>>(column)?.map(|Parsed(value)| value))
    }

    fn json_or_null<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        let text = self.get_ref(column)?.as_str_or_null()?;
        Ok(text.map(serde_json::from_str).transpose().map_err(FromSqlError::other)?)
    }

    fn added_later<T: FromSql + Default>(&self, column: &str) -> Result<T> {
        match self.get(column) {
            Err(rusqlite::Error::InvalidColumnName(_)) => Ok(T::default()),
            value => value,
        }
    }

    fn routes(&self, column: &str) -> Result<Routes> {
        let words = self.get_ref(column)?.as_str()?.split_terminator(',');
        Ok(words.filter_map(|word| word.parse().ok()).collect())
    }
}

struct Parsed<T>(T);

impl<T: DeserializeOwned> FromSql for Parsed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into()).map(Parsed).map_err(FromSqlError::other)
    }
}
