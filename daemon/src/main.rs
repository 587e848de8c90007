//! The `lockmount` binary.

fn main() -> std::process::ExitCode {
    lockmount::cli::main()
}
