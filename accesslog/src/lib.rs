//! Records what sessions do with their skills, and answers questions about it.
//!
//! A session appends [`Record`]s to its [`Journal`]. [`Journals::drain`] moves them into the
//! [`Log`], an SQLite database, and runs [`derive`], a pure function that turns accesses into
//! events. The accesses, the offers and the rules are kept, so the events can be derived again
//! until the session is pruned. [`analysis`] turns the events of many sessions into figures and
//! advice.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | offer | One version of a skill in one session |
//! | slot | An offer's place in its session's list of offers |
//! | access | Something that happened at the mount, or that a hook said |
//! | event | What one or more accesses mean, such as a load |
//! | sweep | Reading across all the skills, as in discovery or a search, which loads none |
//! | menu | A list of offers as analysis sees it, which many sessions share |

#![warn(missing_docs)]

pub mod analysis;
mod db;
mod derive;
mod error;
mod event;
mod journal;
mod lenient;
pub mod outcome;
mod record;
mod report;
mod rules;
mod session_id;
mod time;

pub use db::{
    Batch, BatchFiles, Beginning, DECISIONS_VIEW, DecisionRow, Dismissals, Drained, EventRow,
    ExportFormat, ExposedSession, History, Inbox, Journals, LiveSession, Log, LogView,
    OfferedVersion, Outbox, OutcomeRow, Outcomes, Parcel, Pruned, QueryResult, Remembered,
    Resumption, Retention, SessionRow, Summaries, Telemetry, TrialRow, TrialSide, Unsent, Views,
};
pub use db::{BatchKind, GitOutcomes, Work};
pub use db::{
    BatchedSession, Conduct, Contents, CoveredSession, Enrolment, Entered, Erasure, HostOffer,
    HostSession, Mark, Roster, SeenHost, Signature, Tombstone,
};
pub use db::{
    LoggedLabel, LoggedVersion, MAX_WAITING_DAYS, RowFilter, SessionState, VersionFilter, Waiting,
};
pub use derive::{ConversationStart, Derived, Friction, Recalled, Routed, derive};
pub use error::{Error, Result};
pub use event::{Event, EventKind, Evidence, Trigger};
pub use journal::Journal;
pub use lenient::Lenient;
pub use outcome::{Outcome, OutcomeValue};
pub use record::{
    Access, Arm, Caller, Cause, Checkout, Egress, End, EntryRun, Hook, InvalidModelId, ModelId,
    Offer, Op, Record, Refresh, Run, Shown, Signal, SignalKind, Start,
};
pub use record::{Chosen, Ranking, RoutedTokens, RouterInput, RouterMode, Routing};
pub use record::{Commit, LineChange, SeenCommit};
pub use report::{
    Answer, HtmlReport, Outlook, ReportPage, Revocation, RolloutNews, RolloutStage, Statement, Tone,
};
pub use rules::{Accessor, DerivationRules, LoadPattern, Shows};
pub use session_id::SessionId;
pub use time::{Period, Time};
