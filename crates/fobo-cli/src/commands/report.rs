//! `fobo report`: an HTML page of one study or a comparison of several, once or kept current.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fobo::{Error, State, Study, Trial};

use super::EXIT_SUCCESS;
use crate::args::ReportArgs;
use crate::setup::{self, load_study};
use crate::signals::Interrupt;
use crate::study_file::StudyFile;
use crate::text::print_stderr;

/// How often a watched page reloads itself.
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);
/// How often the stores are checked for changes.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The idle time after rendering, as a multiple of its duration. It leaves the CPU to the run.
const IDLE_FACTOR: u32 = 5;

pub fn write_report(args: ReportArgs, out: &mut impl Write) -> Result<u8> {
    let mut stores = [args.stores, args.store].concat();
    for path in &args.study {
        stores.extend(StudyFile::read(Some(path))?.store);
    }
    let page = args.output.unwrap_or_else(|| match &stores[..] {
        [store] => store.with_extension("html"),
        _ => "comparison.html".into(),
    });
    ensure!(!stores.contains(&page), "{} is a store: choose another --output", page.display());
    if args.watch {
        ensure!(page != *"-", "--watch needs a file as its --output");
        return watch_stores(&stores, &page, out);
    }
    let studies = stores.iter().map(|store| load_study(store)).collect::<Result<Vec<_>>>()?;
    if page == *"-" {
        out.write_all(render_page(&studies, None)?.as_bytes())?;
        return Ok(EXIT_SUCCESS);
    }
    fobo::check_output_path(&page)?;
    let html = render_page(&studies, None)?;
    fs::write(&page, html).with_context(|| format!("cannot write {}", page.display()))?;
    writeln!(out, "{}", page.display())?;
    Ok(EXIT_SUCCESS)
}

fn render_page(studies: &[Study], reload_interval: Option<Duration>) -> Result<String> {
    Ok(fobo::render_report(&studies.iter().collect::<Vec<_>>(), reload_interval)?)
}

/// Rewrites `page` whenever a store has changed, until a signal arrives.
fn watch_stores(stores: &[PathBuf], page: &Path, out: &mut impl Write) -> Result<u8> {
    let interrupt = Interrupt::catch()?;
    let mut studies = Vec::new();
    for store in stores {
        // The run may have been started at the same moment.
        let is_missing = || !fs::metadata(store).is_ok_and(|metadata| metadata.len() > 0);
        if is_missing() {
            print_stderr(format!("waiting for {}", store.display()));
        }
        while is_missing() {
            if let Some(exit_code) = interrupt.sleep(POLL_INTERVAL) {
                return Ok(exit_code);
            }
        }
        studies.push(load_study(store)?);
    }
    let mut written_version = None;
    loop {
        let (started_at, version) = (Instant::now(), Some(compute_version(&studies)));
        if version != written_version {
            replace_page(page, &render_page(&studies, Some(RELOAD_INTERVAL))?)?;
            if std::mem::replace(&mut written_version, version).is_none() {
                writeln!(out, "{}", page.display()).and_then(|()| out.flush())?;
            }
        }
        let exit_code = interrupt.sleep(POLL_INTERVAL.max(IDLE_FACTOR * started_at.elapsed()));
        for study in &mut studies {
            match study.refresh() {
                Err(Error::Interrupted) => {}
                refreshed => refreshed?,
            }
            setup::print_warnings(study);
        }
        if exit_code.is_some() {
            // The last page does not reload itself.
            replace_page(page, &render_page(&studies, None)?)?;
            return Ok(EXIT_SUCCESS);
        }
    }
}

/// Changes whenever a trial starts, reports, pauses or ends.
fn compute_version(studies: &[Study]) -> Vec<(State, usize, bool)> {
    let get_version = |trial: &Trial| (trial.state(), trial.curve.len(), trial.is_paused());
    studies.iter().flat_map(Study::trials).map(get_version).collect()
}

/// Renames a new file over `page`, so that a reload never sees half of one.
fn replace_page(page: &Path, html: &str) -> Result<()> {
    fobo::check_output_path(page)?;
    let temporary = page.with_added_extension(format!("{}.tmp", std::process::id()));
    let replaced = fs::write(&temporary, html).and_then(|()| fs::rename(&temporary, page));
    let replaced = replaced.inspect_err(|_| drop(fs::remove_file(&temporary)));
    replaced.with_context(|| format!("cannot write {}", page.display()))
}
