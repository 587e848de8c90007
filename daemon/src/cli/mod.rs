//! The command line. Each command parses its arguments, calls one operation, and prints the result.
//! No other part of lockmount prints.

mod advice;
mod catalog;
mod check;
mod decisions;
mod diff;
mod disable;
mod doors;
mod errors;
mod eval;
mod eval_results;
mod export;
mod filters;
mod helpers;
mod host;
mod hosts;
mod import;
mod init;
mod inside;
mod lint;
mod lock;
mod log;
mod logging;
mod mount;
mod options;
mod outcomes;
mod output;
mod public_index;
mod purge;
mod queries;
mod recall;
mod remotes;
mod rollouts;
mod run;
mod sandbox;
mod search;
mod sources;
mod summary;
mod terminal;
mod trust;
mod upkeep;
mod uses;
mod versions;
mod webhooks;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use lockmount_skill::State;

use self::terminal::Terminal;
use crate::error::Result;
use crate::home::shown_notes::ShownNotes;
use crate::home::{Actor, Context, Home, env};
use crate::notice::Notices;
use crate::ops::hosts::join::pull_if_new;
use crate::ops::versions::Edits;
use crate::ops::webhooks::{background, subscribe, wake};

/// Records how an agent uses its skills, and can give it exactly those in a lock.
#[derive(Parser)]
#[command(name = "lockmount", version, max_term_width = 100)]
struct Cli {
    /// lockmount's data folder [default: $LOCKMOUNT_HOME, else $XDG_DATA_HOME/lockmount]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    home: Option<PathBuf>,
    /// How to write to standard error [default: $LOCKMOUNT_LOG_FORMAT, else text]
    #[arg(long, global = true, value_name = "FORMAT", display_order = 101)]
    log_format: Option<logging::Format>,
    #[command(subcommand)]
    command: Command,
}

// Only the chosen command's options are built, since every session pays for that.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command with your own skills or those of a lock, and record what it does with them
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
    Refresh(run::Refresh),
    /// Show a repository's own skills, and let sessions see them as they are now
    Trust(trust::Trust),
    /// Store, sign and allow the skills in folders
    Add(versions::Add),
    /// Check a stranger's skills, and store them as candidates
    Import(import::Import),
    /// Publish what the import checks find in a list of repositories, for anyone to search
    #[command(subcommand, after_help = public_index::EXAMPLE)]
    Index(public_index::Index),
    /// Run a stored version beside decoy secrets, and sign what it did
    Sandbox(sandbox::Examine),
    /// Test whether an agent loads a skill when it should, and does better with it
    Eval(Box<eval::Eval>),
    /// Run an entry that a skill declares, in the sandbox, with JSON in and out
    Exec(sandbox::Exec),
    /// Start a repository of skills, with sets, settings and workflows for CI
    Init(init::Init),
    /// Keep the skills of your own repositories in the store
    #[command(subcommand)]
    Source(sources::Source),
    /// Find what is wrong with skills, with no home needed
    Lint(lint::Lint),
    /// Check what a branch changes in a repository of skills, with no home needed
    Check(check::Check),
    /// List the versions in the store
    List(versions::List),
    /// Find the skills that suit a task, in the store, a lock or a public index
    Search(search::Search),
    /// Show one version of a skill
    Show(versions::Show),
    /// Show what changed between two versions of a skill
    Diff(diff::Diff),
    /// Write a version's files to a folder, with its signature
    Checkout(versions::Checkout),
    /// Let a version be served
    Allow(decisions::Allow),
    /// Stop serving a version while it is looked into, also in running sessions
    Hold(decisions::Decide),
    /// Stop serving a version that must not be used, also in running sessions
    Block(decisions::Decide),
    /// Stop serving a version that was a mistake, also in running sessions
    Yank(decisions::Decide),
    /// Turn off one of your own skills or a repository's, by name, also in running sessions
    Disable(disable::Disable),
    /// Turn a disabled skill on again
    Enable(disable::Enable),
    /// Move a channel to a version
    Promote(decisions::Promote),
    /// Offer a version to more and more of a channel's sessions, and stop if it does harm
    #[command(subcommand)]
    Rollout(rollouts::Rollout),
    /// List who decided what, when and why
    Decisions(decisions::Decisions),
    /// Check every signature and every byte, of the store or of a checkout
    Verify(versions::Verify),
    /// Remove the versions that nothing needs
    Gc(upkeep::Gc),
    /// Erase a version from this home, its remotes and their hosts; or a person's sessions
    Purge(purge::Purge),
    /// Print the public key that this home signs with
    Key(versions::Key),
    /// List sessions, or show one
    Sessions(log::Sessions),
    /// List what sessions did with their skills
    Events(log::Events),
    /// Count how often each skill was offered, loaded, read and run
    Uses(uses::Uses),
    /// Record how sessions turned out
    Outcome(outcomes::RecordOutcome),
    /// Estimate whether a skill goes with, or causes, better outcomes
    Lift(outcomes::Lift),
    /// Propose changes to skills and sets, each with its evidence
    Suggestions(advice::Suggestions),
    /// Show where a skill is missing
    Gaps(advice::Gaps),
    /// Write a page that says which skills help, what they cost and what is changing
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
    Push(remotes::Push),
    /// Make this home a host of a fleet, and pull for the first time
    Join(hosts::Join),
    /// Verify and take in what a remote has
    Pull(remotes::Pull),
    /// Send finished sessions to a bucket, or to an OpenTelemetry collector
    Ship(remotes::Ship),
    /// Bring the sessions in a bucket into this home's log
    Collect(remotes::Collect),
    /// Show which index each host has, who is silent and who deviates; or enrol hosts
    Hosts(hosts::Hosts),
    /// Show, test and send the events that other systems are told of
    #[command(subcommand, after_help = webhooks::EXAMPLE)]
    Webhooks(webhooks::Webhooks),
    /// Try a mount, and check the home and this machine
    Doctor(host::Doctor),
    /// Print a shell's completions
    Completions(host::Completions),
    /// Write the manual pages to a folder
    Manpages(host::Manpages),
}

/// Runs the command line of this process, and returns its exit code.
pub fn main() -> ExitCode {
    env::hide_secrets();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if let Some(code) = helpers::run(&arguments) {
        return code;
    }
    background::enable();
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    logging::start(cli.log_format);
    let runs_command = matches!(cli.command, Command::Run(_) | Command::Attach(_));
    let result = inside::take_over(&cli, &matches).unwrap_or_else(|| dispatch(cli));
    result.unwrap_or_else(|error| errors::report(&error, runs_command))
}

impl Cli {
    /// Returns whether notes are to be left out.
    fn is_quiet(&self) -> bool {
        matches!(&self.command, Command::Run(run) if run.quiet)
    }

    /// Returns whether a note that has been shown before is to be left out. A person starts `run`
    /// many times a day, while a program that reads JSON wants every note.
    fn shows_notes_once(&self) -> bool {
        matches!(self.command, Command::Run(_))
            && logging::Format::chosen(self.log_format) == logging::Format::Text
    }
}

impl Command {
    /// Returns whether the command can be the first in a home. Any other command refuses a named
    /// home that does not exist.
    fn starts_home(&self) -> bool {
        match self {
            Self::Run(_)
            | Self::Mount(_)
            | Self::Unmount(_)
            | Self::Mcp(_)
            | Self::Publish(_)
            | Self::Lock(_)
            | Self::Catalog(_)
            | Self::Trust(_)
            | Self::Disable(_)
            | Self::Add(_)
            | Self::Import(_)
            | Self::Index(_)
            | Self::Eval(_)
            | Self::Init(_)
            | Self::Key(_)
            | Self::Join(_)
            | Self::Pull(_)
            | Self::Collect(_)
            | Self::Doctor(_) => true,
            Self::Source(command) => command.starts_home(),
            Self::Search(command) => command.starts_home(),
            Self::Verify(command) => command.is_of_checkout(),
            Self::Refresh(_)
            | Self::Sandbox(_)
            | Self::Exec(_)
            | Self::List(_)
            | Self::Show(_)
            | Self::Diff(_)
            | Self::Checkout(_)
            | Self::Allow(_)
            | Self::Hold(_)
            | Self::Block(_)
            | Self::Yank(_)
            | Self::Enable(_)
            | Self::Promote(_)
            | Self::Rollout(_)
            | Self::Decisions(_)
            | Self::Gc(_)
            | Self::Purge(_)
            | Self::Sessions(_)
            | Self::Events(_)
            | Self::Uses(_)
            | Self::Outcome(_)
            | Self::Lift(_)
            | Self::Suggestions(_)
            | Self::Gaps(_)
            | Self::Report(_)
            | Self::Export(_)
            | Self::Derive(_)
            | Self::Prune(_)
            | Self::Sql(_)
            | Self::Push(_)
            | Self::Hosts(_)
            | Self::Webhooks(_)
            | Self::Ship(_) => false,
            // These open no home.
            Self::Attach(_)
            | Self::Lint(_)
            | Self::Check(_)
            | Self::Completions(_)
            | Self::Manpages(_) => false,
        }
    }
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let is_quiet = cli.is_quiet();
    let shows_notes_once = cli.shows_notes_once();
    let Cli { home, command, .. } = cli;
    let context = |home: Home| {
        let shown_notes = shows_notes_once.then(|| ShownNotes::in_folder(home.path()));
        let notices = Notices::new(Arc::new(Terminal { is_quiet, shown_notes }));
        Context { home, actor: Actor::current_user(), notices }
    };
    let open = if command.starts_home() { Home::open } else { Home::open_existing };
    let opened = OnceCell::new();
    let cx = || {
        let cx = open(home.clone()).map(context)?;
        subscribe(&cx);
        Ok(opened.get_or_init(|| cx).clone())
    };
    let without_home = || context(Home::for_settings(home.clone()));
    let for_session = || cx().and_then(|cx| pull_if_new(&cx).map(|()| cx));
    // These commands have no finding to report: unless they fail, they succeed.
    let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
    let result = match command {
        Command::Run(command) => command.run(&for_session()?),
        Command::Mount(command) => command.run(&for_session()?),
        Command::Unmount(command) => done(command.run(&cx()?)),
        Command::Attach(command) => command.run(&without_home()),
        Command::Mcp(command) => done(command.run(&for_session()?)),
        Command::Publish(command) => done(command.run(&cx()?)),
        Command::Lock(command) => done(command.run(&for_session()?)),
        Command::Catalog(command) => command.run(&for_session()?),
        Command::Refresh(command) => done(command.run(&cx()?)),
        Command::Trust(command) => done(command.run(&cx()?)),
        Command::Add(command) => command.run(&cx()?),
        Command::Import(command) => command.run(&cx()?),
        Command::Index(command) => command.run(&cx()?),
        Command::Sandbox(command) => command.run(&cx()?),
        Command::Eval(command) => command.run(&cx()?),
        Command::Exec(command) => command.run(&cx()?),
        Command::Init(command) => done(command.run(&cx()?)),
        Command::Source(command) => command.run(&cx()?),
        Command::Lint(command) => command.run(&without_home()),
        Command::Check(command) => command.run(&without_home()),
        Command::List(command) => done(command.run(&cx()?, Edits::Store)),
        Command::Search(command) => done(command.run(&cx()?)),
        Command::Show(command) => done(command.run(&cx()?)),
        Command::Diff(command) => done(command.run(&cx()?)),
        Command::Checkout(command) => done(command.run(&cx()?)),
        Command::Allow(command) => command.run(&cx()?),
        Command::Hold(command) => command.run(&cx()?, State::Held),
        Command::Block(command) => command.run(&cx()?, State::Blocked),
        Command::Yank(command) => command.run(&cx()?, State::Yanked),
        Command::Disable(command) => command.run(&cx()?),
        Command::Enable(command) => command.run(&cx()?),
        Command::Promote(command) => command.run(&cx()?),
        Command::Rollout(command) => command.run(&cx()?),
        Command::Decisions(command) => done(command.run(&cx()?)),
        Command::Verify(command) => command.run(&cx()?),
        Command::Gc(command) => done(command.run(&cx()?)),
        Command::Purge(command) => command.run(&cx()?),
        Command::Key(command) => done(command.run(&cx()?)),
        Command::Sessions(command) => done(command.run(&cx()?)),
        Command::Events(command) => done(command.run(&cx()?)),
        Command::Uses(command) => done(command.run(&cx()?)),
        Command::Outcome(command) => command.run(&cx()?),
        Command::Lift(command) => done(command.run(&cx()?)),
        Command::Suggestions(command) => done(command.run(&cx()?)),
        Command::Gaps(command) => done(command.run(&cx()?)),
        Command::Report(command) => done(command.run(&cx()?)),
        Command::Export(command) => done(command.run(&cx()?)),
        Command::Derive(command) => done(command.run(&cx()?)),
        Command::Prune(command) => done(command.run(&cx()?)),
        Command::Sql(command) => done(command.run(&cx()?)),
        Command::Push(command) => command.run(&cx()?),
        Command::Join(command) => command.run(&without_home().home, cx),
        Command::Hosts(command) => done(command.run(&cx()?)),
        Command::Pull(command) => command.run(&cx()?),
        Command::Ship(command) => command.run(&cx()?),
        Command::Collect(command) => command.run(&cx()?),
        Command::Webhooks(command) => command.run(cx),
        Command::Doctor(command) => command.run(Home::open(home)),
        Command::Completions(command) => done(command.run(Cli::command())),
        Command::Manpages(command) => done(command.run(Cli::command())),
    };
    if let Some(cx) = opened.get() {
        wake(cx);
    }
    result
}
