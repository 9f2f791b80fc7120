//! The decimal mark of a table, which is a point or a comma throughout.

use anyhow::{Context, Result, bail};

use crate::text::{self, quote_text};

/// Reads numbers with either mark, and records what `check` needs to detect ambiguity.
#[derive(Clone, Default)]
pub struct DecimalParser {
    point: Option<MarkOccurrence>,
    comma: Option<MarkOccurrence>,
}

/// The first cell with one of the marks.
#[derive(Clone)]
struct MarkOccurrence {
    cell: String,
    line_number: usize,
    /// Whether the mark may group thousands in every cell that has it.
    is_ambiguous: bool,
}

impl DecimalParser {
    pub fn parse_number(&mut self, cell: &str, line_number: usize) -> Result<f64> {
        let cell = cell.trim();
        let Some((integer_part, fraction)) = cell.split_once(['.', ',']) else {
            return text::parse_number(cell);
        };
        let (number, occurrence) = match cell.contains(',') {
            true => (text::parse_number(&cell.replace(',', ".")), &mut self.comma),
            false => (text::parse_number(cell), &mut self.point),
        };
        let integer_part = integer_part.trim_start_matches(['-', '−', '+']);
        let occurrence = occurrence.get_or_insert_with(|| MarkOccurrence {
            cell: cell.into(),
            line_number,
            is_ambiguous: true,
        });
        occurrence.is_ambiguous &= (1..=3).contains(&integer_part.len())
            && !integer_part.starts_with('0')
            && fraction.len() == 3
            && fraction.bytes().all(|digit| digit.is_ascii_digit());
        number.ok().with_context(|| {
            format!("{} is not a number with one decimal mark and nothing else", quote_text(cell))
        })
    }

    /// Refuses a table in which a mark may have grouped thousands. Spreadsheets separate cells by
    /// semicolons just where they write decimal commas.
    pub fn check(&self, separator: u8) -> Result<()> {
        let describe = |occurrence: &MarkOccurrence| {
            format!("line {} has {}", occurrence.line_number, quote_text(&occurrence.cell))
        };
        if let (Some(point), Some(comma)) = (&self.point, &self.comma) {
            let (point, comma) = (describe(point), describe(comma));
            bail!("{point}, but {comma}: use one decimal mark, and none between thousands");
        }
        let (unusual, usual) =
            if separator == b';' { (&self.point, "comma") } else { (&self.comma, "point") };
        match unusual {
            Some(occurrence) if occurrence.is_ambiguous => bail!(
                "{}, which may mean decimals or thousands: write a decimal {usual}, or no mark",
                describe(occurrence)
            ),
            _ => Ok(()),
        }
    }
}
