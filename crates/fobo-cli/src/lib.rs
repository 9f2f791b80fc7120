//! The `fobo` command, as a function that the native binary and the Python package both call.

mod args;
mod choice;
mod commands;
#[cfg(test)]
mod fuzz;
mod logging;
mod outcome;
mod point;
mod program;
mod progress;
mod record;
mod setup;
mod signals;
mod study_file;
mod syntax;
mod table;
mod text;

use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser};

use args::{Cli, Command};
use commands::{EXIT_ERROR, EXIT_NO_RESULT, EXIT_SUCCESS};
pub use program::{claim_directory, format_owner};

/// Executes a command line, whose first argument is the program's name, and returns the exit code.
///
/// Installs process-wide signal handlers, so call it once, and then exit.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { command, verbose } = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { EXIT_ERROR } else { EXIT_SUCCESS };
        }
    };
    if verbose {
        logging::enable();
    }
    let mut out = BufWriter::new(BrokenPipeTolerantStdout(io::stdout()));
    let outcome = dispatch_command(command, &mut out);
    // After HUP the terminal is gone, and the exit code should still report the signal.
    let flushed =
        out.flush().or_else(|e| if matches!(outcome, Ok(128..)) { Ok(()) } else { Err(e) });
    outcome.and_then(|code| Ok(flushed.map(|()| code)?)).unwrap_or_else(|error| {
        text::print_stderr(format!("error: {error:#}").trim_end());
        match error.downcast_ref() {
            Some(fobo::Error::NoResult(_) | fobo::Error::Exhausted) => EXIT_NO_RESULT,
            _ => EXIT_ERROR,
        }
    })
}

fn dispatch_command(command: Command, out: &mut impl Write) -> Result<u8> {
    signals::ignore_file_size_signal()?;
    match command {
        Command::Run(args) => commands::run::run(args, out),
        Command::Ask(args) => commands::ask_tell::ask(args, out),
        Command::Tell(args) => commands::ask_tell::tell(args),
        Command::ReportStep(args) => commands::ask_tell::report_step(args, out),
        Command::Best(args) => commands::best::show_best(args, out),
        Command::Import(args) => commands::import::import(args, out),
        Command::Check(args) => commands::check::check(args, out),
        Command::Trials(args) => commands::export::list_trials(args, out),
        Command::Report(args) => commands::report::write_report(args, out),
        Command::Copy(args) => commands::export::copy_store(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fobo", &mut script);
            out.write_all(&script)?;
            Ok(EXIT_SUCCESS)
        }
    }
}

/// Ignores a broken pipe, so that piping into `head` does not change the exit code.
struct BrokenPipeTolerantStdout(io::Stdout);

impl Write for BrokenPipeTolerantStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write_all(bytes).and_then(|()| self.0.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
