//! `webhooks`, and its subcommands.

use std::process::ExitCode;

use super::options::Format;
use super::output::{self, Table, or_blank, success_if};
use super::terminal;
use crate::error::Result;
use crate::home::Context;
use crate::home::webhooks::Secret;
use crate::ops::webhooks::{self, Delivered, EndpointStatus, Selection, Tested};
use crate::text::count;

/// The end of `lockmount webhooks --help`.
pub const EXAMPLE: &str = "\
Example, with the secret that `lockmount webhooks secret` prints, in the home's config.yaml:
  webhooks:
    ops:
      url: https://hooks.example/lockmount
      secret_file: ops.secret";

/// The most messages of an endpoint that are listed as text.
const MAX_LISTED: usize = 20;

#[derive(clap::Subcommand)]
pub enum Webhooks {
    /// Show each endpoint, with the messages that wait or have failed
    Status(Choice),
    /// Look for new suggestions and gaps, and send all that waits now
    Deliver(Deliver),
    /// Send a test event
    Test(Choice),
    /// Drop an endpoint's failed messages
    Discard(Discard),
    /// Print a new secret
    Secret,
}

#[derive(clap::Args)]
pub struct Choice {
    /// Only the endpoint with this name in config.yaml
    name: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Deliver {
    /// Send only what the retry schedule says is due, as a timer should
    #[arg(long)]
    due: bool,
    /// Send the failed messages too, even to an endpoint that has answered 410
    #[arg(long, conflicts_with = "due")]
    failed: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
pub struct Discard {
    /// The endpoint's name in config.yaml
    name: String,
    /// Drop its waiting messages too
    #[arg(long)]
    all: bool,
}

impl Webhooks {
    /// Runs the command. `cx` opens the home, which `secret` does not need.
    pub fn run(self, cx: impl FnOnce() -> Result<Context>) -> Result<ExitCode> {
        match self {
            Self::Status(choice) => status(&cx()?, &choice)?,
            Self::Deliver(command) => return command.run(&cx()?),
            Self::Test(choice) => return test(&cx()?, &choice),
            Self::Discard(Discard { name, all }) => {
                let discarded = webhooks::discard(&cx()?, &name, all)?;
                terminal::say(format_args!("dropped {}", count(discarded, "message")));
            }
            Self::Secret => output::line(Secret::generate()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn status(cx: &Context, choice: &Choice) -> Result<()> {
    let all = webhooks::status(cx, choice.name.as_deref())?;
    if choice.format.json {
        return output::json(&all);
    }
    if all.is_empty() {
        terminal::say("this home has no webhooks; `lockmount help webhooks` shows how to add one");
        return Ok(());
    }
    let rows = all.iter().map(|endpoint| {
        [
            endpoint.name.clone(),
            or_blank(endpoint.server.as_ref()),
            endpoint.state.to_string(),
            endpoint.delivered.to_string(),
            endpoint.waiting.to_string(),
            endpoint.failed.to_string(),
        ]
    });
    let header = ["NAME", "SERVER", "STATE", "DELIVERED", "WAITING", "FAILED"];
    Table::new(rows).header(header).print()?;
    all.iter().filter(|endpoint| !endpoint.messages.is_empty()).try_for_each(print_messages)?;
    for problem in all.iter().filter_map(EndpointStatus::problem) {
        terminal::warn(&problem);
        problem.hint().into_iter().for_each(terminal::hint);
    }
    Ok(())
}

fn print_messages(EndpointStatus { name, messages, .. }: &EndpointStatus) -> Result<()> {
    let rows = messages.iter().take(MAX_LISTED).map(|message| {
        [
            message.id.clone(),
            message.kind.clone(),
            message.attempts.to_string(),
            message.next_attempt.map_or("never".into(), |time| time.to_string()),
            or_blank(message.error.as_ref()),
        ]
    });
    let table = Table::new(rows).header(["ID", "TYPE", "ATTEMPTS", "NEXT", "ERROR"]);
    output::section(&format!("not delivered to {name}"), table)?;
    match messages.len().saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => output::line(format_args!("  and {more} more, which --json lists")),
    }
}

impl Deliver {
    fn run(self, cx: &Context) -> Result<ExitCode> {
        let selection = match (self.due, self.failed) {
            (true, _) => Selection::Due,
            (_, true) => Selection::All,
            _ => Selection::Waiting,
        };
        let all = webhooks::deliver(cx, self.choice.name.as_deref(), selection)?;
        if self.choice.format.json {
            output::json(&all)?;
        }
        for Delivered { name, sent, waiting, failed, error } in &all {
            if !self.choice.format.json {
                terminal::say(format_args!(
                    "{name}: {sent} sent, {waiting} waiting, {failed} failed"
                ));
            }
            if let Some(error) = error {
                terminal::error(format_args!("cannot deliver to `{name}`: {error}"));
            }
        }
        Ok(success_if(all.iter().all(|endpoint| endpoint.error.is_none())))
    }
}

fn test(cx: &Context, choice: &Choice) -> Result<ExitCode> {
    let all = webhooks::test(cx, choice.name.as_deref())?;
    if choice.format.json {
        output::json(&all)?;
    } else {
        for Tested { name, server, error } in &all {
            match error {
                None => terminal::say(format_args!("{name}: {server} has taken the test event")),
                Some(error) => terminal::error(format_args!("cannot deliver to `{name}`: {error}")),
            }
        }
    }
    Ok(success_if(all.iter().all(|tested| tested.error.is_none())))
}
