//! Figures and advice from what many sessions did. All of it is pure functions of [`Facts`].

pub(crate) mod breakdown;
pub(crate) mod facts;
pub(crate) mod findings;
mod gaps;
mod group;
mod guards;
pub(crate) mod index;
pub(crate) mod lift;
pub(crate) mod recall;
mod sequence;
mod settings;
mod settling;
mod spelling;
mod stats;
mod suggest;
mod tally;
pub(crate) mod usage;
mod uses;

pub use self::breakdown::usual_groupings;
pub use self::facts::{Facts, Filter, OfferedSkill};
pub use self::findings::{EvalLift, usual_outcomes};
pub use self::gaps::{Availability, frictions, gaps};
pub use self::group::{By, Group, GroupColumn, GroupKey};
pub use self::guards::{ArmFigures, Guard, GuardKind, Stage, Step, Verdict, guards};
pub use self::index::OfferedVersions;
pub use self::lift::{Benefit, Comparison, Method, lift};
pub use self::recall::{Promotion, RouterFigures, router_figures};
pub use self::settings::{Direction, Margins, Settings, Thresholds};
pub use self::stats::{Estimate, Sample};
pub use self::suggest::{
    Edit, EntryEdit, ServedSkill, SetEntry, Suggestion, SuggestionKind, TriedVersion, suggest,
};
pub(crate) use self::uses::used_origins;
pub use self::uses::{LoadEvidence, TriggerUse, Use, never_loaded, uses};
