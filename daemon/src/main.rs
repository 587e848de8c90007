//! The `lockmount` binary. It wires the three libraries to a kernel and a command line.

mod adoption;
mod advice;
mod age;
mod cli;
mod config;
mod doctor;
mod doors;
mod error;
mod fleet;
mod fuse;
mod harness;
mod home;
mod hook;
mod interpreter;
mod logs;
mod patch;
mod privacy;
mod procfs;
mod repository;
mod reserve;
mod review;
mod secrets;
mod selection;
mod session;
mod sets;
mod sys;
mod terminal;
mod upkeep;
mod view;

fn main() -> std::process::ExitCode {
    cli::main()
}
