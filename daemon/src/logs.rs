//! How what goes to standard error is written.

use std::fmt::{self, Debug};

use console::style;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// `LOCKMOUNT_LOG` is a level, or a list such as `warn,object_store=debug`.
pub fn start(format: Option<Format>) {
    let format = format
        .or_else(|| {
            clap::ValueEnum::from_str(&std::env::var("LOCKMOUNT_LOG_FORMAT").ok()?, true).ok()
        })
        .unwrap_or_default();
    let given = std::env::var("LOCKMOUNT_LOG").ok().filter(|it| !it.is_empty());
    let parsed = given
        .as_ref()
        .and_then(|it| it.parse::<Targets>().ok())
        .filter(|it| it.would_enable("lockmount", &Level::ERROR));
    let is_slip = given.is_some() && parsed.is_none();
    let filter =
        parsed.unwrap_or_else(|| Targets::new().with_target("lockmount", LevelFilter::INFO));
    // A closed stream is no reason to stop.
    let layer =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let layer = match format {
        Format::Text => layer.event_format(ForPeople).boxed(),
        Format::Json => {
            console::set_colors_enabled_stderr(false);
            layer.json().flatten_event(true).boxed()
        }
    };
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(layer),
    );
    if is_slip {
        crate::terminal::warn(
            "LOCKMOUNT_LOG is ignored: it must have a level, such as `warn` or `debug`",
        );
    }
}

struct ForPeople;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for ForPeople
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut to: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut label, mut text) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "label" => label = format!("{value:?}").replace('"', "") + ":",
            "message" => text.insert_str(0, &format!("{value:?}")),
            name => text += &format!(" {name}={value:?}"),
        });
        let label = match &*label {
            "" => return writeln!(to, "{text}"),
            "error:" => style(&label).red(),
            "warning:" => style(&label).yellow(),
            "hint:" => style(&label).cyan(),
            _ => style(&label),
        };
        writeln!(to, "{} {text}", label.bold().for_stderr())
    }
}
