//! From what sessions did to what an analyst asks: pure functions of [`Facts`].

pub(crate) mod facts;
mod gaps;
mod lift;
mod settings;
mod stats;
mod suggest;
mod uses;

pub use self::facts::{Facts, Filter, Skill, Wanted};
pub use self::gaps::gaps;
pub use self::lift::{Comparison, Method, lift};
pub use self::settings::{Direction, Settings, Thresholds};
pub use self::stats::{Estimate, Sample};
pub use self::suggest::{Edit, Kind, Listing, Stored, Suggestion, suggest};
pub use self::uses::{By, Use, never_loaded, uses};
