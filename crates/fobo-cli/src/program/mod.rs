//! The user's program: its inputs, its process and its result.

mod command;
mod curve;
mod deck;
mod directory;
mod evaluation;
mod format;
mod group;
mod inputs;
mod number;
pub mod output_log;
pub mod pattern;
mod placeholder;
mod result_files;
mod secrets;
mod source;
mod template;
mod worker;
mod yaml;

use std::fs::File;
use std::io::ErrorKind::{ArgumentListTooLong, InvalidInput, NotFound, PermissionDenied};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fobo::Space;

use crate::args::ProgramArgs;
use crate::outcome::{self, ParsedResult};
use crate::text::quote_text;
use command::CommandTemplate;
use curve::CurveReader;
pub use curve::{CurveSource, Report};
use deck::Deck;
pub use deck::InputPath;
use directory::{STDERR, STDOUT};
pub use directory::{TrialDirectory, claim_directory, format_owner, parse_relative_path};
use evaluation::Process;
pub use evaluation::{Evaluation, StopReason, reap_orphans, sleep_until_next_poll, terminate_all};
use group::ProcessGroup;
pub use inputs::EvaluationRequest;
use inputs::Inputs;
pub use result_files::ConstraintSource;
use result_files::ResultFiles;
use secrets::Redactor;
pub use source::Source;
pub use worker::{WorkerVariable, count_workers};

/// An interpreter's argument with one of these extensions is found as a relative program is.
const SCRIPT_EXTENSIONS: [&str; 11] =
    ["py", "sh", "bash", "r", "jl", "js", "pl", "rb", "lua", "tcl", "awk"];
/// Python and Fortran would buffer their reports, since their output is not a terminal.
const UNBUFFERED_OUTPUT_VARIABLES: [(&str, &str); 2] =
    [("PYTHONUNBUFFERED", "1"), ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")];

pub struct Program {
    command: CommandTemplate,
    deck: Deck,
    /// `None` if the result is the last line of stdout.
    result_files: Option<ResultFiles>,
    /// `None` if its reports are not read.
    curve_source: Option<CurveSource>,
    /// Relative to the trial's directory.
    stdin: Option<PathBuf>,
    /// The study file's directory, or else the current one.
    study_directory: PathBuf,
    /// `None` means the trial's directory.
    working_directory: Option<PathBuf>,
    worker_variables: Vec<WorkerVariable>,
    time_limit: Option<Duration>,
    redactor: Redactor,
    /// All that defines what a result means: the command, the templates and the result sources.
    pub identity: String,
}

impl Program {
    pub fn new(
        args: &ProgramArgs,
        space: &Space,
        directional: bool,
        has_curves: bool,
        study_directory: Option<PathBuf>,
    ) -> Result<Self> {
        ensure!(
            !args.command.is_empty(),
            "there is no program to run: give it after -- or as a study file's command"
        );
        let names = inputs::list_placeholders(space, directional);
        let command =
            CommandTemplate::parse(&args.command, &names, space).context("in the command")?;
        let mut deck = Deck::load(&args.deck.template, &args.deck.copy, &names, space)?;
        let result_files = ResultFiles::new(&args.deck)?;
        if let Some(stdin) = args.deck.stdin.as_ref().filter(|stdin| !deck.contains(stdin)) {
            bail!("--stdin {} is not written by --template or --copy", stdin.display());
        }
        let result_paths = || result_files.iter().flat_map(ResultFiles::list_paths);
        if let Some(path) = result_paths().find(|path| deck.is_template(path)) {
            bail!("{} is both a template and a result file", path.display());
        }
        let curve_source = args.deck.read_curve.clone().or(has_curves.then(CurveSource::default));
        let has_output_files = result_paths().next().is_some()
            || curve_source.as_ref().is_some_and(|s| s.path != *STDOUT && s.path != *STDERR);
        let study_directory = study_directory.map_or_else(std::env::current_dir, Ok)?;
        let working_directory = match &args.deck.working_directory {
            Some(directory) => {
                ensure!(directory.is_dir(), "there is no directory {}", directory.display());
                Some(path::absolute(directory)?)
            }
            // A program that is given `{dir}` needs no working directory to find its files.
            None if command.has_placeholder("dir") && names["dir"].is_none()
                || deck.is_empty() && !has_output_files =>
            {
                Some(study_directory.clone())
            }
            None => None,
        };
        let mut identity = args.command.clone();
        identity.append(&mut deck.identity);
        identity.extend(result_files.as_ref().map(ResultFiles::describe));
        identity.extend(args.deck.read_curve.as_ref().and_then(|source| source.text.clone()));
        group::adopt_orphans();
        Ok(Self {
            command,
            deck,
            result_files,
            curve_source,
            stdin: args.deck.stdin.clone(),
            redactor: Redactor::new(&args.command, &study_directory),
            study_directory,
            working_directory,
            worker_variables: args.worker_env.clone(),
            time_limit: args.trial_time_limit,
            identity: serde_json::to_string(&identity)?,
        })
    }

    /// The index of `--worker-env` values for a trial in `slot`, beside the `running` ones.
    pub fn select_value_index(&self, slot: usize, running: &[Evaluation]) -> usize {
        let used_indices: Vec<_> =
            running.iter().map(|evaluation| evaluation.value_index).collect();
        worker::select_value_index(&self.worker_variables, slot, &used_indices)
    }

    pub fn has_curves(&self) -> bool {
        self.curve_source.is_some()
    }

    /// Starts an evaluation in `directory`. An error is a system error, not a failed trial.
    pub fn start(&self, request: &EvaluationRequest, directory: &Path) -> Result<Evaluation> {
        let curve_reader = self.create_curve_reader(directory);
        let command = self.prepare(request, &path::absolute(directory)?);
        let command =
            command.with_context(|| format!("cannot write to {}", directory.display()))?;
        let process = match command {
            Ok(command) => spawn(command)?,
            Err(reason) => Process::NotStarted(reason),
        };
        Ok(Evaluation::new(request, process, self.time_limit, curve_reader))
    }

    /// The finished evaluation whose output an earlier run left in `directory`.
    pub fn recover(&self, request: &EvaluationRequest, directory: &Path) -> Evaluation {
        Evaluation::new(request, Process::Recovered, None, self.create_curve_reader(directory))
    }

    fn create_curve_reader(&self, directory: &Path) -> Option<CurveReader> {
        let source = self.curve_source.as_ref()?;
        Some(CurveReader::new(source, directory, directory.join(STDOUT).exists()))
    }

    /// Fails unless a finished evaluation exited with success.
    pub fn check_status(&self, evaluation: &mut Evaluation, directory: &Path) -> Result<()> {
        let status = evaluation.get_status()?;
        ensure!(
            status.success(),
            "the program ended with {status}{}",
            self.quote_stderr(directory)
        );
        Ok(())
    }

    /// The result that a program left beside its reports, or `None` if the best of them is that.
    pub fn read_result_after_reports(
        &self,
        evaluation: &Evaluation,
        directory: &Path,
        space: &Space,
    ) -> Result<Option<ParsedResult>> {
        let reader = evaluation.curve_reader.as_ref();
        if self.result_files.is_some() {
            return self.read_result(directory, space).map(Some);
        }
        if let Some(line) = reader.and_then(|reader| reader.result_line.as_ref()) {
            return outcome::parse_result(line, space).map(Some);
        }
        let line = output_log::read_last_line(&directory.join(STDOUT)).context(STDOUT)?;
        let has_json_reports = self.curve_source.as_ref().is_some_and(|s| s.text.is_none());
        let is_result = has_json_reports && !line.starts_with('{');
        Ok(outcome::parse_result(&line, space).ok().filter(|_| is_result))
    }

    /// The result that a successful evaluation left in `directory`.
    pub fn read_result(&self, directory: &Path, space: &Space) -> Result<ParsedResult> {
        if let Some(files) = &self.result_files {
            return files.read(directory, space);
        }
        if let Some(text) = self.curve_source.as_ref().and_then(|source| source.text.as_ref()) {
            bail!("no line matches --read-curve {}", quote_text(text));
        }
        let line = output_log::read_last_line(&directory.join(STDOUT)).context(STDOUT)?;
        ensure!(!line.is_empty(), "the program printed no result{}", self.quote_stderr(directory));
        let parsed = outcome::parse_result(&line, space).map_err(|error| {
            // Redact before the message truncates the line, perhaps in the middle of a secret.
            outcome::parse_result(&self.redactor.redact(&line), space).err().unwrap_or(error)
        });
        parsed.context("without --read-value, the last line of stdout must be a number or JSON")
    }

    /// The reason of a failure as it may be stored.
    pub fn describe_failure(&self, error: &anyhow::Error) -> String {
        self.redactor.redact(&format!("{error:#}"))
    }

    fn quote_stderr(&self, directory: &Path) -> String {
        match output_log::read_last_line(&directory.join(STDERR)) {
            Ok(line) if !line.is_empty() => {
                format!(", after {}", quote_text(&self.redactor.redact(&line)))
            }
            _ => String::new(),
        }
    }

    /// Writes the input files. The inner error is the reason why this trial cannot be evaluated.
    fn prepare(
        &self,
        request: &EvaluationRequest,
        directory: &Path,
    ) -> Result<Result<Command, String>> {
        let inputs = Inputs::write(request, directory, &self.study_directory)?;
        match self.deck.fill_templates(&inputs.placeholders) {
            Ok(filled) => self.deck.write(directory, filled)?,
            Err(reason) => return Ok(Err(format!("{reason:#}"))),
        }
        // A file left by an earlier attempt, or copied with the deck, must not pass for a result.
        for path in self.result_files.iter().flat_map(ResultFiles::list_paths) {
            directory::remove_if_present(&directory.join(path))?;
        }
        let arguments = match self.command.fill(&inputs.placeholders) {
            Ok(arguments) => arguments,
            Err(reason) => return Ok(Err(format!("{reason:#}"))),
        };
        let mut command = Command::new(self.resolve_program(&arguments[0], directory));
        command.current_dir(self.working_directory.as_deref().unwrap_or(directory));
        for group in crate::point::group_params(request.params.space().params()) {
            command.env_remove(format!("FOBO_PARAM_{}", group.name));
        }
        command.args(arguments[1..].iter().map(|argument| self.resolve_script(argument)));
        command.envs(inputs.variables);
        if self.curve_source.is_some() {
            command.envs(UNBUFFERED_OUTPUT_VARIABLES);
        }
        for variable in &self.worker_variables {
            command.env(&variable.name, &variable.values[request.value_index]);
        }
        command.stdin(match &self.stdin {
            Some(path) => File::open(directory.join(path))?.into(),
            None => Stdio::null(),
        });
        // An earlier attempt's log may have reports that the store lacks.
        let keeps_logs = self.curve_source.is_some();
        command.stdout(output_log::open(&directory.join(STDOUT), keeps_logs)?);
        command.stderr(output_log::open(&directory.join(STDERR), keeps_logs)?);
        Ok(Ok(command))
    }

    /// Lets `python train.py` run in the trial's directory. Other arguments are unchanged.
    fn resolve_script(&self, argument: &str) -> PathBuf {
        let extension = Path::new(argument).extension().unwrap_or_default();
        let path = self.study_directory.join(argument);
        let is_study_script = self.working_directory.is_none()
            && SCRIPT_EXTENSIONS.iter().any(|script| extension.eq_ignore_ascii_case(script))
            && !parse_relative_path(argument).is_ok_and(|path| self.deck.contains(&path))
            && path.is_file();
        if is_study_script { path } else { argument.into() }
    }

    /// Platforms disagree on whether a relative program is resolved before or after `chdir`.
    fn resolve_program(&self, program: &str, directory: &Path) -> PathBuf {
        if !program.contains(path::is_separator) {
            program.into()
        } else if parse_relative_path(program).is_ok_and(|path| self.deck.contains(&path)) {
            directory.join(program)
        } else {
            self.study_directory.join(program)
        }
    }
}

/// An error ends the run, unlike a program that cannot be started, which fails its trial.
fn spawn(command: Command) -> Result<Process> {
    let name = quote_text(&command.get_program().to_string_lossy());
    match ProcessGroup::spawn(command) {
        Ok(group) => Ok(Process::Started(group)),
        Err(error) => match error.kind() {
            NotFound | PermissionDenied | InvalidInput | ArgumentListTooLong => {
                Ok(Process::NotStarted(format!("cannot start {name}: {error}")))
            }
            _ => bail!("cannot start {name}: {error}"),
        },
    }
}
