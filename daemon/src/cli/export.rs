use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use lockmount_accesslog::{Format, Time, VIEWS};

use super::log::open;
use super::output::Closed;
use crate::age::{moment, rfc_3339};
use crate::error::Refusal;
use crate::home::Home;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Jsonl,
    Csv,
    Parquet,
}

#[derive(clap::Args)]
pub struct Export {
    #[arg(long, default_value = "jsonl")]
    format: Kind,
    #[arg(long, default_value = VIEWS[0], value_parser = VIEWS)]
    view: String,
    /// Only sessions that started from then on: an age such as 14d, or a date in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Time>,
    /// Only sessions that started before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Time>,
    /// Write to this file [default: standard output, unless that is a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Export {
    pub fn run(self, home: &Home) -> Result<()> {
        let log = open(home)?;
        let to: Box<dyn Write + Send> = match &self.output {
            Some(path) => Box::new(
                File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
            ),
            // Its text is as it was recorded, and could act on one.
            None if io::stdout().is_terminal() => {
                bail!(Refusal::new("an export is not for a terminal", "give -o FILE, or a pipe"))
            }
            None => Box::new(Piped(io::stdout())),
        };
        let format = match self.format {
            Kind::Jsonl => Format::JsonLines,
            Kind::Csv => Format::Csv,
            Kind::Parquet => Format::Parquet,
        };
        let period =
            [self.since.map_or("0".into(), rfc_3339), self.until.map_or("A".into(), rfc_3339)];
        let result = log.export(
            &self.view,
            [&period[0], &period[1]],
            format,
            BufWriter::with_capacity(1 << 16, to),
        );
        result.map_err(anyhow::Error::from).map_err(|it| {
            if format!("{it:#}").contains(&Closed.to_string()) { Closed.into() } else { it }
        })
    }
}

/// Names a closed pipe in words that survive each format's own error type.
struct Piped(io::Stdout);

impl Write for Piped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|it| {
            if it.kind() == io::ErrorKind::BrokenPipe { io::Error::other(Closed) } else { it }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
