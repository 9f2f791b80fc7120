//! The `fobo` command.

fn main() -> std::process::ExitCode {
    fobo_cli::run(std::env::args_os()).into()
}
