//! The command line. Each command parses, calls a library and prints.

mod advice;
mod catalog;
mod decide;
mod doors;
pub mod errors;
mod export;
mod fleet;
mod host;
mod import;
mod lift;
mod lint;
mod lock;
mod log;
mod mount;
mod output;
mod refresh;
mod run;
mod skills;
mod source;
mod summary;
mod supply;
mod trust;
mod upkeep;
mod uses;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use lockmount_store::State;

use crate::home::Home;
use crate::session::{Link, enter, server};
use crate::{hook, logs, review, secrets};

/// Gives an agent session exactly the skills in its lock, read-only, and records their use.
#[derive(Parser)]
#[command(name = "lockmount", version, max_term_width = 100)]
struct Cli {
    /// lockmount's data folder [default: $LOCKMOUNT_HOME, else $XDG_DATA_HOME/lockmount]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    home: Option<PathBuf>,
    /// How to write to standard error [default: $LOCKMOUNT_LOG_FORMAT, else text]
    #[arg(long, global = true, value_name = "FORMAT", display_order = 101)]
    log_format: Option<logs::Format>,
    #[command(subcommand)]
    command: Command,
}

// Only the chosen command's options are built, since every session pays for that.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command with the skills of a lock, and record what it does with them
    Run(run::Run),
    /// Serve the skills of a lock at a folder, until it is unmounted
    Mount(mount::Mount),
    /// End the session at a folder
    Unmount(mount::Unmount),
    /// Join a harness to the session at a folder, as from another container
    Attach(run::Attach),
    /// Serve the skills of a lock over MCP, where nothing can be mounted
    Mcp(doors::Mcp),
    /// Write the skills of a lock as a static site
    Publish(doors::Publish),
    /// Print or save the lock that a session would get
    Lock(lock::Lock),
    /// Show what a harness would list to its model, and what that costs
    Catalog(catalog::Catalog),
    /// Resolve a running session's lock again, and swap its skills
    Refresh(refresh::Refresh),
    /// Show a repository's own skills, and let sessions see them as they are now
    Trust(trust::Trust),
    /// Store, sign and allow the skills in folders
    Add(skills::Add),
    /// Check a stranger's skills, and store them as candidates
    Import(import::Import),
    /// Keep the skills of your own repositories in the store
    #[command(subcommand)]
    Source(source::Source),
    /// Find what is wrong with skills, with no home needed
    Lint(lint::Lint),
    /// List the versions in the store
    List(skills::List),
    /// Show one version of a skill
    Show(skills::Show),
    /// Write a version's files to a folder, with its signature
    Checkout(skills::Checkout),
    /// Let a version be served
    Allow(decide::Allow),
    /// Stop serving a version while it is looked into, also in running sessions
    Hold(decide::Decide),
    /// Stop serving a version that must not be used, also in running sessions
    Block(decide::Decide),
    /// Stop serving a version that was a mistake, also in running sessions
    Yank(decide::Decide),
    /// Move a channel to a version
    Promote(decide::Promote),
    /// List who decided what, when and why
    Decisions(decide::Decisions),
    /// Check every signature and every byte, of the store or of a checkout
    Verify(skills::Verify),
    /// Remove the versions that nothing needs
    Gc(upkeep::Gc),
    /// Print the public key that this home signs with
    Key(skills::Key),
    /// List sessions, or show one
    Sessions(log::Sessions),
    /// List what sessions did with their skills
    Events(log::Events),
    /// Count how often each skill was offered, loaded, read and run
    Uses(uses::Uses),
    /// Record how sessions turned out
    Outcome(lift::RecordOutcome),
    /// Estimate whether a skill goes with, or causes, better outcomes
    Lift(lift::Lift),
    /// Propose changes to skills and sets, each with its evidence
    Suggestions(advice::Suggestions),
    /// Show where a skill is missing
    Gaps(advice::Gaps),
    /// Write a page of figures, charts and suggestions
    Report(advice::WriteReport),
    /// Write a view of the log as JSON Lines, CSV or Parquet
    Export(export::Export),
    /// Derive the events of past sessions again, under today's rules
    Derive(log::Derive),
    /// Drop the accesses of old sessions, and keep their events
    Prune(upkeep::Prune),
    /// Query the access log
    Sql(log::Sql),
    /// Publish the store's versions, decisions and sets to a remote
    Push(fleet::Push),
    /// Verify and take in what a remote has
    Pull(fleet::Pull),
    /// Send finished sessions to a bucket, or to an OpenTelemetry collector
    Ship(fleet::Ship),
    /// Bring the sessions in a bucket into this home's log
    Collect(fleet::Collect),
    /// Try a mount, and check the home and this machine
    Doctor(host::Doctor),
    /// Print a shell's completions
    Completions(host::Completions),
    /// Write the manual pages to a folder
    Manpages(host::Manpages),
}

pub fn main() -> ExitCode {
    if let Some(result) = as_helper(&Vec::from_iter(std::env::args_os().skip(1).take(4))) {
        return result.unwrap_or_else(|error| {
            logs::start(None);
            errors::report(&error, false)
        });
    }
    secrets::take_from_environment();
    let cli = Cli::parse();
    logs::start(cli.log_format);
    let is_run = matches!(cli.command, Command::Run(_) | Command::Attach(_));
    dispatch(cli).unwrap_or_else(|error| errors::report(&error, is_run))
}

/// The parts that this program plays in a session. They start too often to build the whole parser.
fn as_helper(words: &[OsString]) -> Option<Result<ExitCode>> {
    let result = match (words.first()?.to_str()?, &words[1..]) {
        (server::COMMAND, []) => {
            Link::from_stdin().map_err(Into::into).and_then(|link| server::main(link, None))
        }
        (enter::COMMAND, []) => Link::from_stdin().map_err(Into::into).and_then(enter::help),
        (hook::COMMAND, [view, event]) => {
            return Some(Ok(hook::main(view.as_ref(), event.to_str()?)));
        }
        (review::COMMAND, [folder, home, program]) => {
            return Some(Ok(review::main(folder.as_ref(), home.as_ref(), program)));
        }
        _ => return None,
    };
    Some(result.map(|()| ExitCode::SUCCESS))
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let home = || Home::open(cli.home.clone());
    match cli.command {
        Command::Run(command) => return command.run(&home()?),
        Command::Mount(command) => return command.run(&home()?),
        Command::Add(command) => return command.run(&home()?),
        Command::Verify(command) => return command.run(&home()?),
        Command::Catalog(command) => return command.run(&home()?),
        Command::Import(command) => return command.run(&home()?),
        Command::Source(command) => return command.run(&home()?),
        Command::Lint(command) => return command.run(&Home::if_there(cli.home)),
        Command::Allow(command) => return command.run(&home()?),
        Command::Hold(command) => return command.run(&home()?, State::Held),
        Command::Block(command) => return command.run(&home()?, State::Blocked),
        Command::Yank(command) => return command.run(&home()?, State::Yanked),
        Command::Promote(command) => return command.run(&home()?),
        Command::Attach(command) => return command.run(&Home::if_there(cli.home)),
        Command::Push(command) => return command.run(&home()?),
        Command::Pull(command) => return command.run(&home()?),
        Command::Ship(command) => return command.run(&home()?),
        Command::Collect(command) => return command.run(&home()?),
        Command::Doctor(command) => return command.run(home()),
        Command::Completions(command) => command.run(Cli::command()),
        Command::Manpages(command) => command.run(Cli::command()),
        Command::Mcp(command) => command.run(&home()?),
        Command::Publish(command) => command.run(&home()?),
        Command::Decisions(command) => command.run(&home()?),
        Command::Trust(command) => command.run(&home()?),
        Command::Refresh(command) => command.run(&home()?),
        Command::Unmount(command) => command.run(&home()?),
        Command::Lock(command) => command.run(&home()?),
        Command::List(command) => command.run(&home()?),
        Command::Show(command) => command.run(&home()?),
        Command::Checkout(command) => command.run(&home()?),
        Command::Gc(command) => command.run(&home()?),
        Command::Prune(command) => command.run(&home()?),
        Command::Key(command) => command.run(&home()?),
        Command::Sessions(command) => command.run(&home()?),
        Command::Events(command) => command.run(&home()?),
        Command::Uses(command) => command.run(&home()?),
        Command::Outcome(command) => command.run(&home()?),
        Command::Lift(command) => command.run(&home()?),
        Command::Suggestions(command) => command.run(&home()?),
        Command::Gaps(command) => command.run(&home()?),
        Command::Report(command) => command.run(&home()?),
        Command::Export(command) => command.run(&home()?),
        Command::Derive(command) => command.run(&home()?),
        Command::Sql(command) => command.run(&home()?),
    }?;
    Ok(ExitCode::SUCCESS)
}
