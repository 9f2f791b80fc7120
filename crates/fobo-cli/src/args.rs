//! The commands and their flags, with the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, ValueHint};
use fobo::{Derivatives, Goal, Kernel, Method, Param};
use serde::de::DeserializeOwned;

use crate::point::{self, Object};
use crate::program::{
    ConstraintSource, CurveSource, InputPath, Source, WorkerVariable, parse_relative_path,
};
use crate::{syntax, text};

const EXAMPLE: &str = "\
Example:
  fobo run --param lr=1e-5..1:log --param depth=1..8:int --param act=relu,tanh \\
           --budget 60 --store study.db -- python train.py --lr {lr} --depth {depth} --act {act}

Exit codes: 0 done; 1 no result (no trial succeeded or was feasible, or a gradient is wrong);
2 refused, or the store failed; 129, 130 and 143 stopped by HUP, Ctrl-C and TERM.";

const PROTOCOL: &str = r#"The program gets each parameter three ways: as {name} in its arguments,
as $FOBO_PARAM_name, and in the JSON file {params} or $FOBO_PARAMS. It also gets {trial}, {seed},
{worker} and its own directory {dir}, which are $FOBO_TRIAL, $FOBO_SEED and so on too.
{amp:--amp} is the flag --amp if amp is true, and {act:hydra} is quoted for a Hydra override.

Its last line of output is a number, or JSON in which all but the value is optional:
  {"value": 1.5, "gradient": {"lr": -0.2}, "constraints": [-0.1], "standard_error": 0.01}
  {"values": [1.5, 20], "info": {"epochs": 12}}
  {"residuals": [0.1, -0.3], "jacobian": [[1.0], [2.0]]}

With --max-steps it prints a line such as {"step": 3, "value": 1.5} after each step, and gets TERM
if the trial is pruned or paused.

A SOURCE is FILE (nothing but numbers), FILE:/json/pointer or FILE:PATTERN, as in
  'out.txt: mass = {} kg'    'stdout.log: Cd = {last}'    'out.dat: STRESSES ... {_} {all}'
where {} is the only match, {last} the last, {all} all of them, and {_} skips a word."#;

const KERNELS: &[&str] = &["matern", "squared-exponential", "rational-quadratic"];

/// Finds the best parameters of any program in few trials, and in fewer with gradients.
#[derive(Parser)]
#[command(name = "fobo", bin_name = "fobo", version, after_help = EXAMPLE)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log to stderr why each trial was chosen, and why a model fit failed
    #[arg(long, short, global = true, help_heading = "Options")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Optimize a program, or resume doing so
    #[command(after_help = PROTOCOL)]
    Run(RunArgs),
    /// Start a trial that you evaluate yourself, and print its parameters
    Ask(AskArgs),
    /// Record an intermediate result of a trial started by `ask`, and print `continue` or `prune`
    ReportStep(ReportStepArgs),
    /// Record the result of a trial started by `ask`
    Tell(TellArgs),
    /// Show the best trial and the model's recommendation, or the Pareto front
    Best(BestArgs),
    /// List the trials
    Trials(TrialsArgs),
    /// Write an HTML report of a study or a comparison of several, and print its path
    Report(ReportArgs),
    /// Copy a store that is in use, or the readable trials of a damaged one
    Copy(CopyArgs),
    /// Add results from a CSV, .xlsx or JSON file: all of them or none
    Import(ImportArgs),
    /// Compare a program's derivatives with finite differences
    #[command(after_help = PROTOCOL)]
    Check(CheckArgs),
    /// Print the completions for a shell
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct RunArgs {
    /// A study file. Flags override it
    #[arg(value_name = "STUDY.toml", value_hint = ValueHint::FilePath)]
    pub study: Option<PathBuf>,
    /// The store to create or resume [default: STUDY.db, or else a new one in fobo-runs]
    #[arg(long, value_name = "FILE")]
    pub store: Option<PathBuf>,
    /// Accept a command or template other than the one that the store's trials came from
    #[arg(long)]
    pub new_command: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    pub format: SummaryFormat,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
    #[command(flatten)]
    pub program: ProgramArgs,
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    pub search: SearchArgs,
}

#[derive(Args)]
pub struct AskArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// The number of trials to start
    #[arg(long, short = 'n', value_name = "N", default_value_t = 1)]
    pub count: u16,
    /// Start the trial at this point: x=1,act=relu
    #[arg(long, value_name = "POINT", value_parser = with_error_chain(point::parse_assignments))]
    #[arg(conflicts_with = "count")]
    pub at: Option<Object>,
    /// How to print the trials. JSON is one object a line
    #[arg(long, value_enum, default_value_t = TableFormat::Json)]
    pub format: TableFormat,
    #[command(flatten)]
    pub search: SearchArgs,
}

#[derive(Args)]
pub struct TellArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// The number of the trial
    pub trial: usize,
    /// A number or JSON, as a program would print it, or - for the last line of the standard input
    /// [default: the trial's best report]
    #[arg(allow_hyphen_values = true)]
    pub result: Option<String>,
    /// Mark the trial as failed, with this reason
    #[arg(long, value_name = "REASON", conflicts_with = "result")]
    pub failed: Option<String>,
    /// Mark the trial as pruned, with its best report
    #[arg(long, conflicts_with_all = ["result", "failed"])]
    pub pruned: bool,
}

#[derive(Args)]
pub struct ReportStepArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// The number of the trial
    pub trial: usize,
    /// A number or JSON, as a program would print it, or - for the last line of the standard input
    #[arg(allow_hyphen_values = true)]
    pub result: String,
    /// The step of the result [default: its `step`, or else the one after the last]
    #[arg(long, value_name = "N")]
    pub step: Option<u64>,
}

#[derive(Args)]
pub struct BestArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// With several objectives, the reference point of the hypervolume
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    pub reference: Option<Vec<f64>>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    pub format: SummaryFormat,
}

#[derive(Args)]
pub struct TrialsArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// CSV and JSON hold everything exactly, and `fobo import` reads them
    #[arg(long, value_enum, default_value_t = TableFormat::Table)]
    pub format: TableFormat,
}

#[derive(Args)]
#[command(group = ArgGroup::new("input").required(true).multiple(true))]
pub struct ReportArgs {
    /// The stores of the studies
    #[arg(value_name = "STORE", group = "input")]
    pub stores: Vec<PathBuf>,
    /// A store, as in the other commands
    #[arg(long, value_name = "FILE", num_args = 1.., group = "input")]
    pub store: Vec<PathBuf>,
    /// A study file, which names its store
    #[arg(long, value_name = "STUDY.toml", group = "input")]
    pub study: Vec<PathBuf>,
    /// Keep the page current until Ctrl-C. It reloads itself in the browser
    #[arg(long)]
    pub watch: bool,
    /// Where to write it, or - for the standard output [default: STORE.html, or comparison.html]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct CopyArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// The new store, which must not exist
    pub destination: PathBuf,
}

#[derive(Args)]
pub struct ImportArgs {
    /// A table with a column for each parameter and for `value`, or - for the standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub store: StoreArgs,
    /// The column of the objective, if not `value`. Repeat it for several objectives
    #[arg(long, value_name = "COLUMN")]
    pub value: Vec<String>,
    /// The sheet of an .xlsx file [default: the only one with trials]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// The point around which a new study explores open bounds: x=1,act=relu
    #[arg(long, value_name = "POINT", value_parser = with_error_chain(point::parse_assignments))]
    pub x0: Vec<Object>,
    #[command(flatten)]
    pub search: SearchArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// A study file. Flags override it
    #[arg(value_name = "STUDY.toml", value_hint = ValueHint::FilePath)]
    pub study: Option<PathBuf>,
    /// Where to compare them: x=1,act=relu [default: a random point]
    #[arg(long, value_name = "POINT", value_parser = with_error_chain(point::parse_assignments))]
    pub at: Option<Object>,
    #[command(flatten)]
    pub program: ProgramArgs,
    #[command(flatten)]
    pub search: SearchArgs,
}

/// The location of a store.
#[derive(Args)]
#[group(required = true)]
pub struct StoreArgs {
    /// The store of the study
    #[arg(long, value_name = "FILE")]
    pub store: Option<PathBuf>,
    /// A study file, which names its store
    #[arg(long, value_name = "STUDY.toml")]
    pub study: Option<PathBuf>,
}

/// The program to evaluate.
#[derive(Args, Default)]
pub struct ProgramArgs {
    /// The program and its arguments, run without a shell
    #[arg(last = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<String>,
    /// Terminate and fail a trial that runs longer: 90, 15m, 1h30m
    #[arg(long, value_name = "TIME", value_parser = with_error_chain(syntax::parse_duration))]
    pub trial_time_limit: Option<Duration>,
    /// Give each worker its own value of a variable: CUDA_VISIBLE_DEVICES=0,1
    #[arg(long, value_name = "NAME=A,B", value_parser = with_error_chain(WorkerVariable::parse))]
    pub worker_env: Vec<WorkerVariable>,
    #[command(flatten)]
    pub deck: DeckArgs,
}

/// The files that a solver reads and writes in the trial's directory.
#[derive(Args, Default)]
#[command(next_help_heading = "Input decks and result files")]
pub struct DeckArgs {
    /// Fill the {name} placeholders of this file into the trial's directory, and run there
    #[arg(long, value_name = "[NAME=]FILE")]
    #[arg(value_parser = with_error_chain(InputPath::parse_template))]
    pub template: Vec<InputPath>,
    /// Copy this file or directory into the trial's directory, and run there
    #[arg(long, value_name = "[NAME=]PATH", value_parser = with_error_chain(InputPath::parse))]
    pub copy: Vec<InputPath>,
    /// The filled or copied file that is the program's standard input
    #[arg(long, value_name = "NAME", value_parser = with_error_chain(parse_relative_path))]
    pub stdin: Option<PathBuf>,
    /// Run the program here instead
    #[arg(long, value_name = "DIRECTORY")]
    pub working_directory: Option<PathBuf>,
    /// The file that holds the whole result, as a number or JSON
    #[arg(long, value_name = "FILE", value_parser = with_error_chain(parse_relative_path))]
    pub read_result: Option<PathBuf>,
    /// The objective. Repeat it for several objectives
    #[arg(long, value_name = "SOURCE", value_parser = with_error_chain(Source::parse_in_trial))]
    pub read_value: Vec<Source>,
    /// The value after each step, read while the program runs: 'stdout.log: epoch {step} loss {}'
    #[arg(long, value_name = "SOURCE", value_parser = with_error_chain(CurveSource::parse))]
    pub read_curve: Option<CurveSource>,
    /// The gradient of each --read-value
    #[arg(long, value_name = "SOURCE", value_parser = with_error_chain(Source::parse_in_trial))]
    pub read_gradient: Vec<Source>,
    /// A constraint on each number: 'SOURCE <= 250', 'SOURCE >= 1' or 'SOURCE == 5 +- 0.01'
    #[arg(long, value_name = "RULE", value_parser = with_error_chain(ConstraintSource::parse))]
    pub read_constraint: Vec<ConstraintSource>,
    /// The gradients of the numbers of each --read-constraint, row by row
    #[arg(long, value_name = "SOURCE", value_parser = with_error_chain(Source::parse_in_trial))]
    pub read_constraint_gradient: Vec<Source>,
    /// Residuals, whose sum of squares is the objective
    #[arg(long, value_name = "SOURCE", value_parser = with_error_chain(Source::parse_in_trial))]
    pub read_residuals: Vec<Source>,
    /// The Jacobian of each --read-residuals, row by row
    #[arg(long, value_name = "SOURCE", value_parser = with_error_chain(Source::parse_in_trial))]
    pub read_jacobian: Vec<Source>,
    /// Measurements to subtract from the numbers of --read-residuals
    #[arg(long, value_name = "SOURCE", value_parser = with_error_chain(Source::parse))]
    pub observed: Vec<Source>,
}

/// Initial points, parallelism and stopping criteria.
#[derive(Args, Default)]
#[command(next_help_heading = "The run")]
pub struct RunOptions {
    /// Stop when the store holds this many trials
    #[arg(long, value_name = "N")]
    pub budget: Option<usize>,
    /// Stop when the store's trials have cost this much: steps, fidelity costs or told costs
    #[arg(long, value_name = "COST", value_parser = with_error_chain(text::parse_number))]
    pub cost_budget: Option<f64>,
    /// Pause up to this many trials in place of pruning them. They resume in their {dir}
    #[arg(long, value_name = "N")]
    pub max_paused: Option<usize>,
    /// Start no trial after this long: 90, 15m, 1h30m
    #[arg(long, value_name = "TIME", value_parser = with_error_chain(syntax::parse_duration))]
    pub time_limit: Option<Duration>,
    /// Stop once a feasible trial is this good
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    #[arg(value_parser = with_error_chain(text::parse_number))]
    pub target: Option<f64>,
    /// Stop once the best trial's first-order optimality is at most this
    #[arg(long, value_name = "TOLERANCE", value_parser = with_error_chain(text::parse_number))]
    pub gtol: Option<f64>,
    /// Stop once the local search improves the value by less than this fraction
    #[arg(long, value_name = "TOLERANCE", value_parser = with_error_chain(text::parse_number))]
    pub ftol: Option<f64>,
    /// The number of concurrent trials [default: 1, or one for each value of --worker-env]
    #[arg(long, value_name = "N")]
    pub workers: Option<usize>,
    /// A point to try first, whole or in part: x=1,act=relu. Repeat it for more
    #[arg(long, value_name = "POINT", value_parser = with_error_chain(point::parse_assignments))]
    pub x0: Vec<Object>,
}

/// The space and the settings. They are saved in the store.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "The search")]
pub struct SearchArgs {
    /// x=-1..1, lr=1e-5..1:log, depth=1..8:int, p=0..1:step=0.1, opt=sgd,adam,
    /// 'momentum=0..1 when opt=sgd', k=0..inf, t=0.1..5:shape=50, epochs=20,
    /// lr=1e-5..1:log:default=3e-4, mesh=20,80,400:fidelity:costs=1,8,100
    #[arg(long = "param", short, value_name = "NAME=VALUES")]
    #[arg(value_parser = with_error_chain(syntax::param::parse_declaration))]
    pub params: Vec<Param>,
    /// Choose among the rows of a CSV, .xlsx or JSON table. Each column is a parameter
    #[arg(long, value_name = "FILE", conflicts_with = "params")]
    pub candidates: Option<PathBuf>,
    /// The sheet of the --candidates workbook [default: its only one]
    #[arg(long, value_name = "NAME")]
    pub candidates_sheet: Option<String>,
    /// Hold parameters at these values, and keep learning from all trials: depth=4,act=relu
    #[arg(long, value_name = "POINT", value_parser = with_error_chain(point::parse_assignments))]
    pub fixed: Vec<Object>,
    /// Learn from an earlier study's store. Repeat it for more
    #[arg(long, value_name = "STORE")]
    pub warm_start: Vec<PathBuf>,
    /// The number of steps of a whole trial. Poor trials are stopped earlier
    #[arg(long, value_name = "N")]
    pub max_steps: Option<u64>,
    /// Make a trial's cost its seconds, unless it tells a `cost`
    #[arg(long)]
    pub time_as_cost: bool,
    /// A linear constraint that every trial satisfies: 'a + 2*b <= 1'
    #[arg(long, value_name = "RULE", allow_hyphen_values = true)]
    pub subject_to: Vec<String>,
    /// Remove the store's known constraints that are not given again
    #[arg(long)]
    pub drop_constraints: bool,
    /// Higher values are better
    #[arg(long, conflicts_with = "goal")]
    pub maximize: bool,
    /// One for each objective, with commas between [default: minimize]
    #[arg(long, value_delimiter = ',', value_parser = parse_enum::<Goal>(&["minimize", "maximize"]))]
    pub goal: Vec<Goal>,
    /// How trials are chosen [default: auto]
    #[arg(long, value_parser = parse_enum::<Method>(&["auto", "bo", "hbo", "random", "sobol"]))]
    pub method: Option<Method>,
    /// Makes the study repeatable [default: drawn, and kept in the store]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The fraction of trials that explore independently of the model [default: auto 0.1, hbo 0.5]
    #[arg(long)]
    pub share: Option<f64>,
    /// The kernel of the global model
    #[arg(long, value_parser = parse_enum::<Kernel>(KERNELS))]
    pub kernel: Option<Kernel>,
    /// What bo and hbo keep of a gradient [default: full]
    #[arg(long, value_name = "PART")]
    #[arg(value_parser = parse_enum::<Derivatives>(&["full", "along-gradient", "random-direction"]))]
    pub derivatives: Option<Derivatives>,
    /// Give each trial a {direction}, and expect the "slope" along it
    #[arg(long)]
    pub directional: bool,
    /// Repeat points once a finite space is exhausted
    #[arg(long)]
    pub repeats: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TableFormat {
    Table,
    Csv,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum SummaryFormat {
    #[default]
    Text,
    Json,
}

/// Wraps `parse` so that its errors include their causes, which clap would omit.
fn with_error_chain<T>(
    parse: fn(&str) -> anyhow::Result<T>,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| parse(text).map_err(|error| format!("{error:#}"))
}

fn parse_enum<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(syntax::parse_keyword::<T>)
}
