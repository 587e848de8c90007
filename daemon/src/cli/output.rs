//! Standard output, as JSON or for a person. Either way no character in it acts on a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{ColumnConstraint, ContentArrangement, Row, presets};
use indicatif::{ProgressBar, ProgressStyle};
use lockmount_store::Progress;
use lockmount_store::yaml::inert_json;
use serde::Serialize;

use crate::terminal::escape;

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long, display_order = 99)]
    pub json: bool,
}

/// The reader has had enough, as `head` does. That is not a failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

/// Prints text that is already escaped, and a line's end.
pub fn print(text: impl Display) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => Ok(written?),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    print(inert_json(&serde_json::to_string_pretty(value)?))
}

pub fn json_line(value: &impl Serialize) -> Result<()> {
    print(inert_json(&serde_json::to_string(value)?))
}

pub fn success_if(is_clean: bool) -> ExitCode {
    if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// One cell of a table.
pub fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Columns without borders. Cells are escaped.
pub struct Table {
    table: comfy_table::Table,
    indent: u16,
    /// Whether the last column is cut to fit a terminal.
    fits: bool,
}

impl Table {
    pub fn new(rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Display>>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        table.add_rows(rows.into_iter().map(row));
        Self { table, indent: 0, fits: false }
    }

    pub fn header(mut self, names: impl IntoIterator<Item = impl Display>) -> Self {
        self.table.set_header(row(names));
        self
    }

    pub fn indented(self) -> Self {
        Self { indent: 2, ..self }
    }

    pub fn fitted(self) -> Self {
        Self { fits: true, ..self }
    }

    pub fn render(mut self) -> String {
        let last = self.table.column_count().saturating_sub(1);
        for (at, column) in self.table.column_iter_mut().enumerate() {
            column.set_padding((if at == 0 { self.indent } else { 0 }, 2));
            if at < last {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        if let Some((_, width)) = console::Term::stdout().size_checked().filter(|_| self.fits) {
            self.table.set_width(width).set_content_arrangement(ContentArrangement::Dynamic);
        }
        self.table.trim_fmt()
    }

    pub fn print(self) -> Result<()> {
        print(self.render())
    }
}

fn row(cells: impl IntoIterator<Item = impl Display>) -> Row {
    let mut row = Row::from(cells.into_iter().map(escape));
    row.max_height(1);
    row
}

/// Shows a bar on a terminal once the work has proved long.
pub fn with_progress<T>(what: &'static str, work: impl FnOnce(Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style).with_message(what);
    let result = work(&|done, total| {
        if done == total {
            bar.finish_and_clear();
        } else if bar.elapsed().as_millis() > 200 && !bar.is_finished() {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    });
    bar.finish_and_clear();
    result
}
