//! The input files of a solver, which are filled in or copied into each trial's directory.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fobo::Space;

use super::directory::{OWN_FILE_NAMES, parse_relative_path, remove_if_present};
use super::inputs::Placeholders;
use super::template::FileTemplate;
use crate::setup::DEFAULT_STORE_DIRECTORY;
use crate::text::{self, MIB};

/// A template is held in memory. Large meshes belong in a copied file.
const MAX_TEMPLATE_BYTES: u64 = 256 * MIB;

/// The value of `--template` or `--copy`: `SOURCE` or `DESTINATION=SOURCE`.
#[derive(Clone)]
pub struct InputPath {
    /// Relative to the trial's directory.
    destination: PathBuf,
    pub source: PathBuf,
}

impl InputPath {
    pub fn parse(text: &str) -> Result<Self> {
        if let Some((destination, source)) = text.split_once('=') {
            let destination = parse_relative_path(destination.trim())?;
            return Ok(Self { destination, source: source.trim().into() });
        }
        let name = Path::new(text).file_name().context("expected a file or a directory's name")?;
        Ok(Self { destination: name.into(), source: text.into() })
    }

    /// The destination of `beam.inp.template` is `beam.inp`.
    pub fn parse_template(text: &str) -> Result<Self> {
        let mut path = Self::parse(text)?;
        if path.destination.extension().is_some_and(|e| e == "template" || e == "tmpl") {
            path.destination.set_extension("");
        }
        Ok(path)
    }
}

#[derive(Default)]
pub struct Deck {
    templates: Vec<(InputPath, FileTemplate)>,
    /// Single files: directories are listed once, before any trial writes into them.
    copies: Vec<InputPath>,
    /// The contents of the templates, which the results depend on as they do on the command.
    pub identity: Vec<String>,
}

impl Deck {
    pub fn load(
        templates: &[InputPath],
        copies: &[InputPath],
        names: &HashMap<String, Option<usize>>,
        space: &Space,
    ) -> Result<Self> {
        let mut deck = Self::default();
        let mut destinations = HashSet::new();
        for path in templates {
            let describe = || format!("template {}", path.source.display());
            let bytes =
                text::read_bytes(&path.source, MAX_TEMPLATE_BYTES).with_context(describe)?;
            let template = FileTemplate::parse(&bytes, &path.destination, names, space);
            deck.templates.push((path.clone(), template.with_context(describe)?));
            deck.identity.push(format!("{}={}", path.destination.display(), bytes.escape_ascii()));
            let is_new = destinations.insert(&path.destination);
            ensure!(is_new, "two templates are written to {}", path.destination.display());
        }
        for path in copies {
            let listed = list_files(path, &mut deck.copies);
            listed.with_context(|| format!("cannot copy {}", path.source.display()))?;
        }
        // A template may replace a file of a copied directory.
        deck.copies.retain(|copy| !destinations.contains(&copy.destination));
        for name in OWN_FILE_NAMES.into_iter().chain([""]) {
            ensure!(!deck.contains(name.as_ref()), "an input file cannot be named {name:?}");
        }
        Ok(deck)
    }

    pub fn is_empty(&self) -> bool {
        self.templates.is_empty() && self.copies.is_empty()
    }

    /// Whether it writes a file at this path, relative to a trial's directory.
    pub fn contains(&self, destination: &Path) -> bool {
        self.is_template(destination) || self.copies.iter().any(|c| c.destination == destination)
    }

    pub fn is_template(&self, destination: &Path) -> bool {
        self.templates.iter().any(|(path, _)| path.destination == destination)
    }

    /// The contents of the templates. An error means that `values` do not fit their formats.
    pub fn fill_templates(&self, values: &Placeholders) -> Result<Vec<Vec<u8>>> {
        let fill = |(path, template): &(InputPath, FileTemplate)| {
            template.fill(values).with_context(|| format!("cannot fill {}", path.source.display()))
        };
        self.templates.iter().map(fill).collect()
    }

    /// Writes the copies and the `filled` templates, with the permissions of their sources.
    pub fn write(&self, directory: &Path, filled: Vec<Vec<u8>>) -> Result<()> {
        let templates = self.templates.iter().zip(filled).map(|((path, _), b)| (path, Some(b)));
        for (path, contents) in self.copies.iter().map(|path| (path, None)).chain(templates) {
            let target = directory.join(&path.destination);
            let write_file = || {
                fs::create_dir_all(target.parent().unwrap_or(directory))?;
                // A retry may find a read-only file, or a link that leads out of the directory.
                remove_if_present(&target)?;
                let Some(contents) = contents else {
                    return fs::copy(&path.source, &target).map(drop);
                };
                fs::write(&target, contents)?;
                let metadata = fs::metadata(&path.source);
                metadata.map_or(Ok(()), |source| fs::set_permissions(&target, source.permissions()))
            };
            write_file().with_context(|| format!("from {}", path.source.display()))?;
        }
        Ok(())
    }
}

fn list_files(path: &InputPath, files: &mut Vec<InputPath>) -> Result<()> {
    let metadata = fs::metadata(&path.source)?;
    if !metadata.is_dir() {
        ensure!(metadata.is_file(), "{} is not a regular file", path.source.display());
        files.push(path.clone());
        return Ok(());
    }
    for entry in fs::read_dir(&path.source)? {
        let name = PathBuf::from(entry?.file_name());
        // Copying earlier trials into each new one would grow exponentially.
        if name != *DEFAULT_STORE_DIRECTORY && name.extension().is_none_or(|e| e != "trials") {
            let (destination, source) = (path.destination.join(&name), path.source.join(&name));
            list_files(&InputPath { destination, source }, files)?;
        }
    }
    Ok(())
}
