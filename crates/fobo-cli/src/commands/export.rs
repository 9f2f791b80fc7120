//! `fobo trials` and `copy`: the whole study as a table or as a new store.

use std::io::Write;

use anyhow::Result;

use super::EXIT_SUCCESS;
use crate::args::{CopyArgs, TableFormat, TrialsArgs};
use crate::table::writer;

pub fn list_trials(args: TrialsArgs, out: &mut impl Write) -> Result<u8> {
    let study = args.store.load()?;
    let trials: Vec<_> = study.trials().iter().collect();
    match args.format {
        TableFormat::Table => writer::write_aligned(out, &study, &trials)?,
        TableFormat::Csv => writer::write_csv(out, &study, &trials)?,
        TableFormat::Json => writer::write_json(out, &trials)?,
    }
    Ok(EXIT_SUCCESS)
}

pub fn copy_store(args: CopyArgs) -> Result<u8> {
    args.store.load()?.save_as(&args.destination)?;
    Ok(EXIT_SUCCESS)
}
