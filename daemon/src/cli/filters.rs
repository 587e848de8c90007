//! The options by which `list`, `decisions`, `sessions`, `events` and `export` choose their rows.

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use lockmount_accesslog::{Period, SessionState, Time};
use lockmount_skill::State;
use lockmount_store::DecisionKind;

use super::options::key_value;
use super::terminal;
use crate::home::age::moment;
use crate::ops::filter::Filter;

const VERSION_LABEL_HELP: &str = "Only versions with this label; may be repeated";
const EITHER_LABEL_HELP: &str = "Only sessions with this KEY=VALUE, or with no `=` only versions with this label; may be repeated";

const SESSION_STATES: &[(&str, SessionState)] = &[
    ("running", SessionState::Running),
    ("ended", SessionState::Ended),
    ("failed", SessionState::Failed),
    ("abnormal", SessionState::Abnormal),
];

/// A kind of row, with what the options mean for it.
pub trait Rows {
    /// The state that such a row can have.
    type State: Copy + Send + Sync + 'static;
    /// Each state, by its name on the command line.
    const STATES: &[(&str, Self::State)];
    /// The rows that `--since` and `--until` take, in words that "before then" can follow.
    const BY_TIME: &str;
    /// The rows that `--skill` takes, in words that "this skill" can follow.
    const BY_SKILL: &str;
    /// The rows that `--state` takes, in words that "one of these states" can follow.
    const BY_STATE: &str;
    /// The help of `--label`.
    const LABEL_HELP: &str;
}

/// The rows of `list`.
pub struct OfVersions;

impl Rows for OfVersions {
    type State = State;
    const STATES: &[(&str, State)] = &[
        ("candidate", State::Candidate),
        ("allowed", State::Allowed),
        ("held", State::Held),
        ("blocked", State::Blocked),
        ("yanked", State::Yanked),
    ];
    const BY_TIME: &str = "versions that were first stored";
    const BY_SKILL: &str = "versions of";
    const BY_STATE: &str = "versions in";
    const LABEL_HELP: &str = VERSION_LABEL_HELP;
}

/// The rows of `decisions`.
pub struct OfDecisions;

impl Rows for OfDecisions {
    type State = DecisionKind;
    const STATES: &[(&str, DecisionKind)] = &[
        ("candidate", DecisionKind::State(State::Candidate)),
        ("allowed", DecisionKind::State(State::Allowed)),
        ("held", DecisionKind::State(State::Held)),
        ("blocked", DecisionKind::State(State::Blocked)),
        ("yanked", DecisionKind::State(State::Yanked)),
        ("promoted", DecisionKind::Promotion),
        ("rollout", DecisionKind::Rollout),
        ("set", DecisionKind::Set),
        ("policy", DecisionKind::Policy),
        ("purge", DecisionKind::Purge),
    ];
    const BY_TIME: &str = "decisions that were made";
    const BY_SKILL: &str = "decisions about";
    const BY_STATE: &str = "decisions that gave";
    const LABEL_HELP: &str = VERSION_LABEL_HELP;
}

/// The rows of `sessions`, and those of `export`, which takes whole sessions by their start.
pub struct OfSessions;

impl Rows for OfSessions {
    type State = SessionState;
    const STATES: &[(&str, SessionState)] = SESSION_STATES;
    const BY_TIME: &str = "sessions that started";
    const BY_SKILL: &str = "sessions that had or asked for";
    const BY_STATE: &str = "sessions in";
    const LABEL_HELP: &str = EITHER_LABEL_HELP;
}

/// The rows of `events`.
pub struct OfEvents;

impl Rows for OfEvents {
    type State = SessionState;
    const STATES: &[(&str, SessionState)] = SESSION_STATES;
    const BY_TIME: &str = "events";
    const BY_SKILL: &str = "events about";
    const BY_STATE: &str = "events of sessions in";
    const LABEL_HELP: &str = EITHER_LABEL_HELP;
}

/// A value of `--label`.
#[derive(Clone)]
enum Label {
    /// A version's label, such as `1.4.2`.
    Version(String),
    /// A session's key and value.
    Session((String, String)),
}

fn label(text: &str) -> Result<Label, &'static str> {
    if text.is_empty() || text.contains('=') {
        key_value(text).map(Label::Session)
    } else {
        Ok(Label::Version(text.into()))
    }
}

fn state_parser<Kind: Rows>() -> impl TypedValueParser<Value = Kind::State> {
    let states = Kind::STATES;
    PossibleValuesParser::new(states.iter().map(|(name, _)| *name)).try_map(move |typed| {
        let found = states.iter().find(|(name, _)| *name == typed);
        found.map(|(_, state)| *state).ok_or("there is no such state")
    })
}

#[derive(clap::Args)]
pub struct Filters<Kind: Rows + 'static> {
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    #[arg(help = format!("Only {} from then on: an age such as 14d, or a date in UTC", Kind::BY_TIME))]
    since: Option<Time>,
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    #[arg(help = format!("Only {} before then", Kind::BY_TIME))]
    until: Option<Time>,
    #[arg(long = "label", value_name = "LABEL", value_parser = label, help = Kind::LABEL_HELP)]
    labels: Vec<Label>,
    #[arg(long = "skill", value_name = "SKILL", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help = format!("Only {} this skill: a name or an origin, with an optional @LABEL", Kind::BY_SKILL))]
    only_skill: Option<String>,
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    #[arg(value_parser = state_parser::<Kind>())]
    #[arg(help = format!("Only {} one of these states", Kind::BY_STATE))]
    states: Vec<Kind::State>,
}

impl<Kind: Rows> Filters<Kind> {
    /// Returns the filter that the options give.
    pub fn filter(self) -> Filter<Kind::State> {
        let mut filter = Filter {
            period: Period { since: self.since, until: self.until },
            skill: self.only_skill,
            states: self.states,
            ..Filter::default()
        };
        for label in self.labels {
            match label {
                Label::Version(label) => filter.version_labels.push(label),
                Label::Session(label) => filter.session_labels.push(label),
            }
        }
        filter
    }

    /// Does the same for a command that also takes the skill as an argument.
    pub fn filter_about(mut self, skill: Option<String>) -> Filter<Kind::State> {
        self.only_skill = self.only_skill.or(skill);
        self.filter()
    }
}

/// Says that a filter has left no row. `noun` is what a row is.
pub fn say_none_fits(noun: &str) {
    terminal::say(format_args!("no {noun} fits these filters"));
}
