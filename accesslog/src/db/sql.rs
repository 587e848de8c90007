//! Maps structs to SQL rows and back by the names of their fields, through serde.
//!
//! A number or a text is stored as itself, a `bool` as 0 or 1, an enum as its word, and a list, a
//! map or a struct within a row as JSON.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, Null, ValueRef};
use rusqlite::{
    Connection, Params, Result, Row, ToSql, Transaction, TransactionBehavior, params_from_iter,
};
use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::Value;

/// Begins a transaction that takes the write lock at once, and so cannot fail to get it later.
pub(super) fn begin_writing(db: &Connection) -> Result<Transaction<'_>> {
    Transaction::new_unchecked(db, TransactionBehavior::Immediate)
}

/// Runs a statement that returns no rows. Returns how many rows it changed.
pub(super) fn execute(db: &Connection, statement: &str, params: impl Params) -> Result<usize> {
    db.prepare_cached(statement)?.execute(params)
}

/// Runs a query, and hands each row to `visit`.
pub(super) fn for_each_row(
    db: &Connection,
    query: &str,
    params: impl Params,
    mut visit: impl FnMut(NamedRow) -> Result<()>,
) -> Result<()> {
    let mut statement = db.prepare_cached(query)?;
    // The names are fetched once, since asking SQLite for them costs more than reading the row.
    let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let mut rows = statement.query(params)?;
    while let Some(row) = rows.next()? {
        visit(NamedRow { names: &names, row })?;
    }
    Ok(())
}

/// Runs a query, and reads each row as a struct.
pub(super) fn rows<T: DeserializeOwned>(
    db: &Connection,
    query: &str,
    params: impl Params,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for_each_row(db, query, params, |row| row.parse().map(|row| all.push(row)))?;
    Ok(all)
}

/// Runs a query that must give one row, and reads that row as a struct.
pub(super) fn one_row<T: DeserializeOwned>(
    db: &Connection,
    query: &str,
    params: impl Params,
) -> Result<T> {
    rows(db, query, params)?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)
}

/// Runs a query that has one column, and collects its values.
pub(super) fn values<T: DeserializeOwned, C: FromIterator<T>>(
    db: &Connection,
    query: &str,
    params: impl Params,
) -> Result<C> {
    let mut statement = db.prepare_cached(query)?;
    statement.query_map(params, |row| row.get(0).map(|Serde(value)| value))?.collect()
}

/// Inserts structs of one type, each field into the column of its name. Returns how many rows that
/// added. `insert_into` is the start of the statement, such as `INSERT OR IGNORE INTO offer`.
pub(super) fn insert<T: Serialize>(
    db: &Connection,
    insert_into: &str,
    rows: impl IntoIterator<Item = T>,
) -> Result<usize> {
    let mut prepared = None;
    let mut inserted = 0;
    for row in rows {
        let Value::Object(fields) = to_json(&row)? else {
            return Err(rusqlite::Error::ToSqlConversionFailure("a row must be a struct".into()));
        };
        let statement = match &mut prepared {
            Some(statement) => statement,
            None => {
                let columns: Vec<&str> = fields.keys().map(String::as_str).collect();
                let marks = vec!["?"; columns.len()].join(", ");
                let text =
                    format!("{insert_into} (\"{}\") VALUES ({marks})", columns.join("\", \""));
                prepared.insert(db.prepare_cached(&text)?)
            }
        };
        inserted += statement.execute(params_from_iter(fields.values().map(Serde)))?;
    }
    Ok(inserted)
}

/// Returns a value's JSON form, with the error that SQL parameters have.
pub(super) fn to_json(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

/// One parameter or one column, in its serde form.
pub(super) struct Serde<T>(pub T);

impl<T: Serialize> ToSql for Serde<T> {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        match to_json(&self.0)? {
            Value::Null => Null.to_sql(to),
            Value::Bool(is_true) => is_true.to_sql(to),
            Value::Number(number) if number.is_f64() => number.as_f64().to_sql(to),
            // This fails for a number that SQLite cannot hold.
            Value::Number(number) if number.is_u64() => number.as_u64().to_sql(to),
            Value::Number(number) => number.as_i64().to_sql(to),
            Value::String(text) => text.to_sql(to),
            json @ (Value::Array(_) | Value::Object(_)) => json.to_string().to_sql(to),
        }
    }
}

impl<T: DeserializeOwned> FromSql for Serde<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        T::deserialize(Column(value)).map(Serde).map_err(FromSqlError::other)
    }
}

/// One row of a query, with the names of its columns.
pub(super) struct NamedRow<'a> {
    names: &'a [String],
    row: &'a Row<'a>,
}

impl<'a> NamedRow<'a> {
    /// Reads one column.
    pub fn get<T: FromSql>(&self, column: &str) -> Result<T> {
        let index = self.names.iter().position(|name| name == column);
        self.row.get(index.ok_or_else(|| rusqlite::Error::InvalidColumnName(column.into()))?)
    }

    /// Reads the row as a struct, which may borrow its text and bytes, and need not have every
    /// column.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        let columns = self.names.iter().enumerate().map(|(index, name)| {
            (name.as_str(), Column(self.row.get_ref(index).unwrap_or(ValueRef::Null)))
        });
        T::deserialize(MapDeserializer::new(columns))
            .map_err(|error: serde_json::Error| FromSqlError::other(error).into())
    }
}

/// A deserializer of one column's value.
struct Column<'a>(ValueRef<'a>);

type Parsed<T> = serde_json::Result<T>;

impl<'a> Column<'a> {
    fn text(&self) -> Parsed<&'a str> {
        self.0.as_str().map_err(serde_json::Error::custom)
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for Column<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Column<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        match self.0 {
            ValueRef::Null => visitor.visit_unit(),
            ValueRef::Integer(number) => visitor.visit_i64(number),
            ValueRef::Real(number) => visitor.visit_f64(number),
            ValueRef::Text(_) => visitor.visit_borrowed_str(self.text()?),
            ValueRef::Blob(bytes) => visitor.visit_borrowed_bytes(bytes),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_bool(self.0.as_i64().map_err(serde_json::Error::custom)? != 0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        if self.0 == ValueRef::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Parsed<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Parsed<V::Value> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        serde_json::Deserializer::from_str(self.text()?).deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        serde_json::Deserializer::from_str(self.text()?).deserialize_map(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Parsed<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct tuple tuple_struct identifier
    }
}
