//! Serves locked, signed Agent Skills to agent sessions, and records their use.
//!
//! A program calls the functions in [`ops`], each with a [`home::Context`], and starts sessions
//! with [`session::spawn`]. The `lockmount` binary is one such program, and is all in [`cli`].
//!
//! The modules are layers, and each uses only those before it in this list:
//!
//! | Module | Its job |
//! | --- | --- |
//! | [`text`], [`error`], [`notice`] | Wording, errors and warnings, as data |
//! | [`home`] | Paths, settings, and the list of environment variables |
//! | [`harness`] | Profiles, set-up, hooks, and the workspace that a harness searches |
//! | [`fs`] | The view of a lock, passed-through folders, and their FUSE adapters |
//! | [`session`] | From a `Spec` to a `Plan`, to a running session, to its `Report` |
//! | [`remote`] | Transport: buckets, OpenTelemetry collectors and webhooks |
//! | [`ops`] | One function for each thing that a user does |
//! | [`doors`] | Other ways to serve a lock: MCP and a static site |
//! | [`cli`] | Parses a command line, calls one operation, and prints the result |

#![warn(missing_docs)]

pub mod cli;
pub mod doors;
pub mod error;
pub mod fs;
pub mod harness;
pub mod home;
pub mod notice;
pub mod ops;
pub mod remote;
pub mod session;
pub mod text;
