//! Runs, outside a session, the commands that a process inside it may ask for.
//!
//! The command line comes from the session and is not trusted. It is parsed anew, and runs only if
//! [`QUERIES`] lists its command and each of its options. So a new option is refused until someone
//! has checked that it names no file and changes nothing.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Id};
use lockmount_accesslog::SessionId;

use super::logging::{self, Format};
use super::terminal::Terminal;
use super::{Cli, Command, errors};
use crate::error::{Error, ErrorKind, Result};
use crate::home::{Actor, Context, Home};
use crate::notice::Notices;
use crate::ops::versions::Edits;
use crate::session::inside::{Query, Terms, Visit};

/// The commands that a session may ask for, each with its arguments by the names of their fields.
const QUERIES: [(&str, &[&str]); 4] = [
    ("sessions", &["session", "since", "until", "labels", "only_skill", "states", "json"]),
    ("events", &["session", "since", "until", "labels", "only_skill", "states", "follow", "json"]),
    ("uses", &["skill", "since", "until", "labels", "by", "never_loaded", "router", "json"]),
    ("list", &["skill", "since", "until", "labels", "only_skill", "states", "json"]),
];

/// The options that every command has. A query's values for them are never used.
const GLOBAL: [&str; 2] = ["home", "log_format"];

/// Returns whether a session may ask for the command of this name.
pub fn is_query(name: &str) -> bool {
    allowed_arguments(name).is_some()
}

fn allowed_arguments(name: &str) -> Option<&'static [&'static str]> {
    QUERIES.iter().find(|(query, _)| *query == name).map(|(_, arguments)| *arguments)
}

/// Lists the arguments that a command was given, besides the global ones.
pub fn given(options: &ArgMatches) -> impl Iterator<Item = &str> {
    let is_group = |id: &str| options.try_get_many::<Id>(id).is_ok();
    let is_default = |id: &str| options.value_source(id) == Some(ValueSource::DefaultValue);
    let ids = options.ids().map(Id::as_str);
    ids.filter(move |id| !GLOBAL.contains(id) && !is_group(id) && !is_default(id))
}

/// The whole life of the process that answers one caller from inside a session.
pub fn answer() -> ExitCode {
    match Visit::inherited().and_then(|visit| visit.answer(run)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

/// Runs a query in `home`, and returns its exit code.
fn run(home: Home, terms: &Terms, query: Query) -> u8 {
    console::set_colors_enabled_stderr(query.has_colors);
    logging::start(Some(if query.logs_json { Format::Json } else { Format::Text }));
    let only = terms.is_sealed.then_some(&terms.session);
    let notices = Notices::new(Arc::new(Terminal { is_quiet: false, shown_notes: None }));
    let cx = Context { home, actor: Actor::current_user(), notices };
    let result = permitted(query.arguments, only).and_then(|cli| match cli.command {
        Command::Sessions(command) => command.run(&cx),
        Command::Events(command) => command.run(&cx),
        Command::Uses(command) => command.run(&cx),
        Command::List(command) => command.run(&cx, Edits::Leave),
        _ => Err(not_understood()),
    });
    let has_failed = result.is_err_and(|error| errors::report(&error, false) != ExitCode::SUCCESS);
    u8::from(has_failed)
}

/// Parses a command line, and refuses it unless it is a query. With `only`, the query is narrowed
/// to that session's own record.
fn permitted(mut arguments: Vec<OsString>, only: Option<&SessionId>) -> Result<Cli> {
    let mut matches = parse(&arguments)?;
    let (name, options) = matches.subcommand().ok_or_else(not_understood)?;
    let allowed = allowed_arguments(name)
        .ok_or_else(|| denied(format!("`{name}` cannot be used inside a session")))?;
    if let Some(option) = given(options).find(|option| !allowed.contains(option)) {
        let option = option.replace('_', "-");
        return Err(denied(format!("`{name}` cannot be given `{option}` inside a session")));
    }
    // `list` takes a skill with a `/` for a folder, and would look at that folder.
    let names_folder = |argument| {
        let skill = options.try_get_one::<String>(argument).ok().flatten();
        skill.is_some_and(|skill| skill.contains('/'))
    };
    if name == "list" && ["skill", "only_skill"].into_iter().any(names_folder) {
        let message = "inside a session, `list` takes no folder or origin";
        return Err(denied(message.into()).with_hint("give the skill's name"));
    }
    if let Some(own) = only {
        let asked = options.try_get_one::<SessionId>("session").ok().flatten();
        match (name, asked) {
            ("sessions" | "events", Some(asked)) if asked == own => {}
            ("sessions", None) => arguments.push(own.as_str().into()),
            ("events", None) => arguments.push(format!("--session={own}").into()),
            _ => {
                let message = format!("session {own} is sealed, and can read only its own record");
                let hint = "`sessions` and `events` show that; run this outside the session";
                return Err(denied(message).with_hint(hint));
            }
        }
        matches = parse(&arguments)?;
        // The words before the added ones could have changed what those mean.
        let named = matches.subcommand().and_then(|(_, options)| options.get_one("session"));
        if named != Some(own) {
            return Err(not_understood());
        }
    }
    Cli::from_arg_matches(&matches).map_err(|_| not_understood())
}

fn parse(arguments: &[OsString]) -> Result<ArgMatches> {
    Cli::command().try_get_matches_from(arguments).map_err(|_| not_understood())
}

/// The caller has parsed the same words, so it is most likely of another release.
fn not_understood() -> Error {
    denied("the session does not understand this command line".into())
}

fn denied(message: String) -> Error {
    Error::new(ErrorKind::Denied, message).with_hint("run this outside the session")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_permitted(line: &str, only: Option<&str>) -> bool {
        let arguments = ["lockmount"].into_iter().chain(line.split_whitespace());
        let only: Option<SessionId> = only.map(|id| id.parse().unwrap());
        permitted(arguments.map(OsString::from).collect(), only.as_ref()).is_ok()
    }

    #[test]
    fn every_argument_of_a_query_has_been_checked() {
        let mut all = Cli::command();
        all.build();
        for (name, allowed) in QUERIES {
            let arguments = all.find_subcommand(name).unwrap().get_arguments();
            let ids = arguments.map(|argument| argument.get_id().as_str());
            let mut ids: Vec<_> = ids.filter(|id| *id != "help" && !GLOBAL.contains(id)).collect();
            let mut allowed = allowed.to_vec();
            ids.sort_unstable();
            allowed.sort_unstable();
            assert_eq!(
                ids, allowed,
                "list it for `{name}` if it names no file and changes nothing"
            );
        }
    }

    #[test]
    fn an_open_session_may_ask_only_for_queries() {
        for line in ["sessions other", "events --follow", "uses --by day --since 1d", "list a"] {
            assert!(is_permitted(line, None), "{line}");
        }
        for line in [
            "",
            "list ./a",
            "list --skill ./a",
            "key",
            "allow a",
            "sql x",
            "run -- true",
            "source list",
            "__answer",
            "-h",
        ] {
            assert!(!is_permitted(line, None), "{line}");
        }
    }

    #[test]
    fn a_sealed_session_may_ask_only_for_its_own_record() {
        for line in ["sessions", "sessions own", "sessions --", "events", "events --session own"] {
            assert!(is_permitted(line, Some("own")), "{line}");
        }
        for line in ["sessions other", "events --session other", "events --", "uses", "list"] {
            assert!(!is_permitted(line, Some("own")), "{line}");
        }
    }
}
