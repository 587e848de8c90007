//! Rows to Parquet and back, without Arrow.

use std::cell::Cell;
use std::io::Write;
use std::panic;
use std::sync::{Arc, Once};

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::schema::types::Type;
use rusqlite::Rows;
use rusqlite::types::ValueRef;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Rows that are held in memory at once.
const GROUP: usize = 50_000;

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A column's values that are not null, in the list for its type.
#[derive(Default)]
struct Column {
    present: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    texts: Vec<ByteArray>,
}

/// Each column has its name and its type in SQLite, or `TIME` for microseconds since 1970.
pub(super) fn write(
    columns: &[(String, String)],
    mut rows: Rows,
    to: impl Write + Send,
) -> Result<(), Failure> {
    let kinds = Vec::from_iter(columns.iter().map(|(_, kind)| match kind {
        _ if kind.starts_with("INT") || kind == "TIME" => Physical::INT64,
        _ if kind == "REAL" => Physical::DOUBLE,
        _ => Physical::BYTE_ARRAY,
    }));
    let field = |((name, declared), kind): (&(String, String), &Physical)| {
        let meaning = match kind {
            Physical::BYTE_ARRAY => ConvertedType::UTF8,
            _ if declared == "TIME" => ConvertedType::TIMESTAMP_MICROS,
            _ => ConvertedType::NONE,
        };
        Type::primitive_type_builder(name, *kind)
            .with_repetition(Repetition::OPTIONAL)
            .with_converted_type(meaning)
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
        if count == 0 {
            break;
        }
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

/// The `parquet` crate panics on some damage, which a batch without hashes can have.
pub(super) fn read<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<Vec<T>, Failure> {
    static QUIET_WHILE_READING: Once = Once::new();
    thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });
    QUIET_WHILE_READING.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_READING.get() {
                usual(panic);
            }
        }));
    });
    IS_READING.set(true);
    let rows = panic::catch_unwind(|| read_rows(bytes));
    IS_READING.set(false);
    rows.unwrap_or_else(|_| Err("one of its files is damaged".into()))
}

fn read_rows<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<Vec<T>, Failure> {
    let file = SerializedFileReader::new(bytes::Bytes::from(bytes))?;
    let value = |field| match field {
        Field::Long(number) | Field::TimestampMicros(number) => number.into(),
        Field::Double(number) => number.into(),
        Field::Str(text) => text.into(),
        _ => Value::Null,
    };
    let rows = file.get_row_iter(None)?.map(|row| {
        Ok(serde_json::from_value(
            row?.into_columns().into_iter().map(|(name, it)| (name, value(it))).collect::<Value>(),
        )?)
    });
    rows.collect()
}
