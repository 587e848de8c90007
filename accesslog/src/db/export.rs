//! A view of the log as a file, a row at a time.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use rusqlite::Rows;
use rusqlite::types::ValueRef;
use serde_json::Value;

use super::Log;
use super::sql::json;
use crate::{Error, Result};

pub const VIEWS: [&str; 6] = ["events", "sessions", "offers", "accesses", "outcomes", "trials"];

/// Rows that are held in memory at once.
const GROUP: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    JsonLines,
    Csv,
    Parquet,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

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
            Format::Parquet => parquet(&columns, rows, to),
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

/// A column's values that are not null, in the list for its type.
#[derive(Default)]
struct Column {
    present: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    texts: Vec<ByteArray>,
}

fn parquet(
    columns: &[(String, String)],
    mut rows: Rows,
    to: impl Write + Send,
) -> Result<(), Failure> {
    let kinds = Vec::from_iter(columns.iter().map(|(_, kind)| match kind {
        _ if kind.starts_with("INT") => Physical::INT64,
        _ if kind == "REAL" => Physical::DOUBLE,
        _ => Physical::BYTE_ARRAY,
    }));
    let field = |((name, _), kind): (&(String, String), &Physical)| {
        let text =
            if *kind == Physical::BYTE_ARRAY { ConvertedType::UTF8 } else { ConvertedType::NONE };
        Type::primitive_type_builder(name, *kind)
            .with_repetition(Repetition::OPTIONAL)
            .with_converted_type(text)
            .build()
            .map(Arc::new)
    };
    let schema = Type::group_type_builder("row")
        .with_fields(columns.iter().zip(&kinds).map(field).collect::<Result<_, _>>()?);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(to, Arc::new(schema.build()?), Arc::new(properties))?;
    let mut is_full = true;
    while is_full {
        let (mut group, mut count) = (Vec::from_iter(kinds.iter().map(|_| Column::default())), 0);
        while count < GROUP
            && let Some(row) = rows.next()?
        {
            count += 1;
            for (at, column) in group.iter_mut().enumerate() {
                let value = row.get_ref(at)?;
                column.present.push((value != ValueRef::Null).into());
                match kinds[at] {
                    _ if value == ValueRef::Null => {}
                    Physical::INT64 => column.integers.push(value.as_i64()?),
                    Physical::DOUBLE => column.reals.push(row.get(at)?),
                    _ => column.texts.push(value.as_bytes()?.to_vec().into()),
                }
            }
        }
        is_full = count == GROUP;
        let mut writer = file.next_row_group()?;
        for (column, kind) in group.iter().zip(&kinds) {
            let (mut to, present) =
                (writer.next_column()?.ok_or("a column is missing")?, Some(&*column.present));
            match kind {
                Physical::INT64 => {
                    to.typed::<Int64Type>().write_batch(&column.integers, present, None)
                }
                Physical::DOUBLE => {
                    to.typed::<DoubleType>().write_batch(&column.reals, present, None)
                }
                _ => to.typed::<ByteArrayType>().write_batch(&column.texts, present, None),
            }?;
            to.close()?;
        }
        writer.close()?;
    }
    Ok(file.into_inner()?.flush()?)
}
