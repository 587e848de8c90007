//! Public indexes: static, signed sites that say what the import checks found in strangers' skills.
//!
//! These have nothing to do with a remote's index, through which a fleet shares its own versions.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`format`] | What a site holds |
//! | [`build`] | Checks the repositories of the operator's `list`, which `credit` and `figures` turn into entries, and `write` into files |
//! | `reader` | Verifies a site, and keeps a copy of what was read |
//! | [`search`] | Ranks its entries |
//! | `vouching` | Finds the verdicts that an import can reuse |
//! | [`import`], [`pack`] | Bring in one entry, or a pack |

pub mod build;
mod credit;
mod figures;
pub mod format;
pub mod import;
mod list;
pub mod pack;
mod reader;
pub mod search;
pub(super) mod vouching;
mod write;
