//! Accesses in, answers out.
//!
//! A session appends [`Record`]s to its [`Journal`]. [`Log::drain`] moves them into SQLite and
//! runs [`derive`], a pure function, to turn accesses into events. Events are only a cache: the
//! accesses, the offers and the rules are kept, so they can be derived again.

pub mod analysis;
mod db;
mod derive;
mod error;
mod journal;
pub mod outcome;
mod record;
mod report;
mod rules;
mod signal;

pub use db::{
    Batch, Drained, EventRow, Finished, Format, Log, OfferedVersion, OutcomeRow, Parcel, Rows,
    SessionRow, TrialRow, Unsent, VIEWS,
};
pub use derive::{Derived, Event, EventKind, Evidence, Trigger, derive};
pub use error::{Error, Result};
pub use journal::Journal;
pub use outcome::{Outcome, Value};
pub use record::{
    Access, Arm, Caller, End, Hook, Offer, Op, Record, Refresh, Run, SessionId, Start, Time,
};
pub use report::Report;
pub use rules::{Actor, Pattern, Rules, Shows};
pub use signal::{Signal, SignalKind};
