//! A text file with placeholders, such as a solver's input deck.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fobo::{Param, Space};

use super::format::{Field, Format, list_extreme_values};
use super::inputs::Placeholders;
use super::placeholder::{PlaceholderParser, Segment, Syntax};
use super::yaml::{self, Interpolation, YamlFormat, YamlScanner};
use crate::text::quote_text;

/// The extensions of languages in which punctuation in a label could be read as syntax.
const STRUCTURED_EXTENSIONS: [&str; 7] = ["json", "toml", "xml", "sh", "bash", "py", "tcl"];

enum Part {
    /// Bytes, so that a template in any ASCII-compatible encoding is reproduced exactly.
    Literal(Vec<u8>),
    Placeholder(String, Format),
}

/// Its lines. Consecutive lines without placeholders are merged into one.
pub struct FileTemplate(Vec<Vec<Part>>);

impl FileTemplate {
    /// `names` has the known placeholders, with the indices of their parameters in `space`.
    pub fn parse(
        bytes: &[u8],
        destination: &Path,
        names: &HashMap<String, Option<usize>>,
        space: &Space,
    ) -> Result<Self> {
        ensure!(!bytes.contains(&0), "the file is binary or UTF-16: save it as UTF-8");
        let is_known = |name: &str| names.contains_key(name);
        let extension = destination.extension().unwrap_or_default();
        let is_extension = |expected: &&str| extension.eq_ignore_ascii_case(expected);
        let is_structured = STRUCTURED_EXTENSIONS.iter().any(is_extension);
        let mut scanner = ["yaml", "yml"].iter().any(is_extension).then(YamlScanner::default);
        let syntax = if scanner.is_some() { Syntax::YamlTemplate } else { Syntax::Template };
        let parser = PlaceholderParser { is_known: &is_known, syntax };
        let get_param = |name: &str| names[name].map(|index| &space.params()[index]);
        let mut lines: Vec<Vec<Part>> = Vec::new();
        for (line, line_number) in bytes.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            let describe = || format!("line {line_number}");
            let mut parts = parse_line(line, &parser).with_context(describe)?;
            if let Some(scanner) = &mut scanner {
                select_yaml_formats(&mut parts, scanner, get_param);
            }
            for (name, format) in get_placeholders(&parts) {
                if let Some(param) = get_param(name) {
                    let checked = check_format(param, format, is_structured || scanner.is_some());
                    checked.with_context(|| format!("{}: {{{name}}}", describe()))?;
                }
            }
            match (lines.last_mut().map(Vec::as_mut_slice), &parts[..]) {
                (Some([Part::Literal(previous)]), [Part::Literal(bytes)]) => previous.extend(bytes),
                _ => lines.push(parts),
            }
        }
        ensure!(
            lines.iter().any(|parts| get_placeholders(parts).next().is_some()),
            "the file has no {{name}} placeholder: to copy it unchanged, use --copy"
        );
        Ok(Self(lines))
    }

    /// The filled file. A line is omitted if all its parameters are inactive.
    pub fn fill(&self, values: &Placeholders) -> Result<Vec<u8>> {
        let is_inactive =
            |(name, format): (&str, &Format)| *format != Format::Json && !values.contains_key(name);
        let is_omitted = |parts: &[Part]| {
            get_placeholders(parts).next().is_some() && get_placeholders(parts).all(is_inactive)
        };
        let mut filled = Vec::new();
        for part in self.0.iter().filter(|parts| !is_omitted(parts)).flatten() {
            match part {
                Part::Literal(bytes) => filled.extend(bytes),
                Part::Placeholder(name, format) => {
                    let text = format.apply(values.get(name));
                    filled.extend(text.with_context(|| format!("{{{name}}}"))?.bytes());
                }
            }
        }
        Ok(filled)
    }
}

fn get_placeholders(parts: &[Part]) -> impl Iterator<Item = (&str, &Format)> {
    parts.iter().filter_map(|part| match part {
        Part::Placeholder(name, format) => Some((name.as_str(), format)),
        Part::Literal(_) => None,
    })
}

fn parse_line(line: &[u8], parser: &PlaceholderParser) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for chunk in line.utf8_chunks() {
        parts.extend(parser.parse(chunk.valid())?.into_iter().map(|segment| match segment {
            Segment::Text(text) => Part::Literal(text.into()),
            Segment::Placeholder { name, format } => {
                Part::Placeholder(name, format.unwrap_or(Format::Field(Field::default())))
            }
        }));
        if !chunk.invalid().is_empty() {
            parts.push(Part::Literal(chunk.invalid().into()));
        }
    }
    Ok(parts)
}

/// Makes the formats of a line's placeholders quote for their positions in a YAML document.
fn select_yaml_formats<'a>(
    parts: &mut [Part],
    scanner: &mut YamlScanner,
    get_param: impl Fn(&str) -> Option<&'a Param>,
) {
    let line = parts.iter().flat_map(|part| match part {
        Part::Literal(bytes) => &bytes[..],
        Part::Placeholder(..) => &[yaml::PLACEHOLDER_BYTE],
    });
    let mut contexts = scanner.scan_line(&line.copied().collect::<Vec<_>>()).into_iter();
    for part in parts {
        let Part::Placeholder(name, format) = part else { continue };
        let context = contexts.next().unwrap_or_default();
        let interpolation = match format {
            Format::Field(field) if *field == Field::default() => Interpolation::Reject,
            Format::Yaml(_) => Interpolation::Keep,
            Format::Hydra => Interpolation::Escape,
            _ => continue,
        };
        let is_numeric =
            interpolation == Interpolation::Reject && get_param(name).is_some_and(is_numeric);
        *format = Format::Yaml(YamlFormat { context, interpolation, is_numeric });
    }
}

/// Whether all options are numbers as in `0,1e-4`, of which `--param` keeps the second as a string.
fn is_numeric(param: &Param) -> bool {
    let is_number = |text: &str| text.contains("e-") && text.parse().is_ok_and(f64::is_finite);
    list_extreme_values(param).iter().all(|s| s.json.as_str().is_none_or(is_number))
}

/// Rejects a format that cannot hold the parameter's values, before any trial is spent on it.
fn check_format(param: &Param, format: &Format, is_structured: bool) -> Result<()> {
    let is_plain = |c: char| match is_structured {
        true => c.is_alphanumeric() || "_.+-/".contains(c),
        false => !c.is_control(),
    };
    for scalar in list_extreme_values(param) {
        ensure!(
            !matches!(format, Format::Field(_)) || scalar.text.chars().all(is_plain),
            "the option {} could change the file's syntax: quote it with :json, :xml or :shell, \
             or insert it unchanged with :raw",
            quote_text(&scalar.text)
        );
    }
    format.validate(param)
}
