//! Real processes on one store: many at once, killed, forked, and out of disk space.
//!
//! Each child is this test program again, running the test that started it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fobo::{Claim, Method, Search, State, Study, Trial};

use crate::{advance, bowl, new_path, record, settings, square, study};

const STORE_VARIABLE: &str = "FOBO_TEST_STORE";

/// In a child, the store that it should work on.
fn get_child_store() -> Option<PathBuf> {
    std::env::var_os(STORE_VARIABLE).map(PathBuf::from)
}

/// Starts a child, after these commands of the shell.
fn spawn_child(path: &Path, setup: &str) -> Child {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup} exec \"$@\""), "sh"]);
    command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    command.args(["--exact", "--nocapture", "--quiet"]).env(STORE_VARIABLE, path);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

/// Runs a search, and prints each trial once it is told.
fn run_search(path: &Path, method: Method, budget: usize) -> Study {
    let search = Search::new(&square(), budget).settings(settings(method)).store(path);
    let search = search.observe(|_, trial| println!("told {}", trial.number));
    let objective = |trial: &Trial| {
        std::thread::sleep(Duration::from_millis(1));
        bowl(&trial.params)
    };
    search.minimize(objective).unwrap().study
}

fn read_acknowledged(child: &mut Child) -> impl Iterator<Item = usize> + use<> {
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.filter_map(|line| line.unwrap().strip_prefix("told ")?.parse().ok())
}

#[test]
fn sixteen_processes_and_a_reader_share_one_budget() {
    const BUDGET: usize = 96;
    if let Some(path) = get_child_store() {
        return drop(run_search(&path, Method::Auto, BUDGET));
    }
    let (directory, path) = new_path();
    let mut children = [(); 16].map(|()| spawn_child(&path, ""));
    let mut reader = Study::open(&path, square(), settings(Method::Auto)).unwrap();
    while children.iter_mut().any(|child| child.try_wait().unwrap().is_none()) {
        Study::load(&path).unwrap();
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(children.iter_mut().all(|child| child.wait().unwrap().success()));
    let mut told: Vec<_> = children.iter_mut().flat_map(read_acknowledged).collect();
    told.sort_unstable();
    assert_eq!(told, Vec::from_iter(0..BUDGET));

    reader.refresh().unwrap();
    assert!(reader.trials().iter().all(|trial| trial.value() == Some(bowl(&trial.params))));
    let points: BTreeSet<_> = reader.trials().iter().map(|t| format!("{:?}", t.params)).collect();
    assert_eq!((points.len(), directory.path().read_dir().unwrap().count()), (BUDGET, 1));
}

#[test]
fn kills_lose_no_acknowledged_result() {
    if let Some(path) = get_child_store() {
        return drop(run_search(&path, Method::Random, 100_000));
    }
    let (directory, path) = new_path();
    let mut told = BTreeSet::new();
    for round in 0..100 {
        let mut child = spawn_child(&path, "");
        let mut numbers = read_acknowledged(&mut child);
        // Most kills fall among the trials, and the others while the store is made or opened.
        let first = if round % 5 == 0 { None } else { numbers.next() };
        std::thread::sleep(Duration::from_micros(round * 7919 % 6000));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(
            first.into_iter().chain(numbers).all(|number| told.insert(number)),
            "evaluated twice"
        );
    }
    let budget = Study::load(&path).unwrap().trials().len() + 5;
    let study = run_search(&path, Method::Random, budget);
    let is_correct = |trial: &Trial| trial.value() == Some(bowl(&trial.params));
    assert!(told.len() >= 80 && told.iter().all(|&number| is_correct(&study.trials()[number])));
    assert_eq!(study.trials().iter().filter(|trial| is_correct(trial)).count(), budget);
    assert!(study.trials().iter().all(|trial| trial.state() != State::Running));
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

#[test]
fn full_disk_gives_clear_error_and_store_stays_resumable() {
    if let Some(path) = get_child_store() {
        let mut study = Study::open(&path, square(), settings(Method::Auto)).unwrap();
        let mut run_trial = || {
            let trial = study.ask()?.clone();
            study.tell(trial.number, bowl(&trial.params)).map(drop)
        };
        let error = (0..1000).find_map(|_| run_trial().err()).unwrap();
        assert!(error.to_string().contains("full disk"), "{error}");
        let stored_count = study.trials().len() - study.unsaved_trials().len();
        let values = |study: &Study| Vec::from_iter(study.trials().iter().flat_map(Trial::value));
        return assert_eq!(values(&study)[..stored_count], values(&Study::load(&path).unwrap()));
    }
    let (_directory, path) = new_path();
    let child = spawn_child(&path, "trap '' XFSZ; ulimit -f 96;");
    assert!(child.wait_with_output().unwrap().status.success());

    let (mut resumed, mut uninterrupted) =
        (Study::load(&path).unwrap(), study(&square(), Method::Auto));
    let last = resumed.trials().last().unwrap().clone();
    resumed.tell(last.number, bowl(&last.params)).unwrap();
    advance(&mut resumed, 3);
    advance(&mut uninterrupted, resumed.trials().len());
    assert_eq!(record(&resumed), record(&uninterrupted));
}

#[test]
fn forked_child_is_separate_worker() {
    let Some(path) = get_child_store() else {
        let (_directory, path) = new_path();
        return assert!(spawn_child(&path, "").wait_with_output().unwrap().status.success());
    };
    let mut study = Study::open(&path, square(), settings(Method::Auto)).unwrap();
    advance(&mut study, 10);
    assert_eq!(study.claim(12).unwrap(), Claim::Trial(10));
    // SAFETY: no other test runs in this process, so no other thread holds a lock.
    if unsafe { libc::fork() } == 0 {
        let is_own = study.claimed().is_empty() && matches!(study.claim(12), Ok(Claim::Trial(11)));
        drop(study);
        std::process::exit(i32::from(!is_own));
    }
    let mut status = 1;
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::wait(&raw mut status) };
    assert_eq!(status, 0);

    // The child's trial is an orphan now, and the parent's is not.
    let mut other = Study::load(&path).unwrap();
    assert_eq!(
        [other.claim(12).unwrap(), other.claim(12).unwrap()],
        [Claim::Trial(11), Claim::Wait]
    );
    study.tell(10, 1.0).unwrap();
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
#[test]
fn forked_child_does_not_keep_dead_parent_alive() {
    if let Some(path) = get_child_store() {
        let mut study = Study::open(&path, square(), settings(Method::Sobol)).unwrap();
        study.claim(1).unwrap();
        // SAFETY: no other test runs in this process, so no other thread holds a lock.
        if unsafe { libc::fork() } == 0 {
            println!("told 0");
        }
        // Both processes stay until they are killed or the test closes their input.
        std::io::stdin().read_line(&mut String::new()).unwrap();
        std::process::exit(0);
    }
    let (_directory, path) = new_path();
    let mut parent = spawn_child(&path, "");
    let _input = parent.stdin.take();
    assert_eq!(read_acknowledged(&mut parent).next(), Some(0));
    let mut study = Study::load(&path).unwrap();
    assert_eq!(study.claim(1).unwrap(), Claim::Wait);
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert_eq!(study.claim(1).unwrap(), Claim::Trial(0));
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
#[test]
fn closing_lease_file_keeps_lease() {
    if let Some(path) = get_child_store() {
        return assert_eq!(Study::load(&path).unwrap().claim(1).unwrap(), Claim::Wait);
    }
    let (directory, path) = new_path();
    let mut study = Study::open(&path, square(), settings(Method::Sobol)).unwrap();
    study.claim(1).unwrap();
    for entry in directory.path().read_dir().unwrap() {
        std::fs::read(entry.unwrap().path()).unwrap();
    }
    assert!(spawn_child(&path, "").wait_with_output().unwrap().status.success());
}
