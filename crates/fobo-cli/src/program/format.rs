//! The formats of `{name:format}`: a field width and notation, a quoting rule, or a flag.

use anyhow::{Context, Result, ensure};
use fobo::{Domain, Param};

use super::inputs::{Input, Scalar};
use super::number::{format_exponential, format_within_width};
use super::yaml::{Interpolation, YamlFormat, format_hydra_override};
use crate::choice;
use crate::outcome::parse_flag;
use crate::text::quote_text;

/// The largest width and precision.
const MAX_DIGITS: usize = 1000;

#[derive(Clone, PartialEq)]
pub enum Format {
    Field(Field),
    Json,
    Xml,
    Shell,
    Yaml(YamlFormat),
    /// A value of an override on Hydra's command line.
    Hydra,
    /// This option, such as `--verbose`, if the value is true, and otherwise nothing.
    Flag(String),
    /// Unchanged and unchecked.
    Raw,
}

/// A subset of Python's format specification: `[<>][WIDTH][.PRECISION][feEd]`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Field {
    is_left_aligned: bool,
    width: Option<usize>,
    precision: Option<usize>,
    notation: Option<char>,
}

impl Format {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(match text {
            "json" => Self::Json,
            "xml" => Self::Xml,
            "shell" => Self::Shell,
            "yaml" => {
                Self::Yaml(YamlFormat { interpolation: Interpolation::Keep, ..<_>::default() })
            }
            "hydra" => Self::Hydra,
            "raw" => Self::Raw,
            _ if is_option(text) => Self::Flag(text.into()),
            _ => Self::Field(Field::parse(text).with_context(|| {
                format!(
                    "{} is not a format such as 8, <8, 10.4f, .6e, 5d, json, yaml, hydra, xml, \
                     shell, raw or --flag",
                    quote_text(text)
                )
            })?),
        })
    }

    /// The text for `input`, which is `None` if its parameter is inactive.
    pub fn apply(&self, input: Option<&Input>) -> Result<String> {
        let Some(input) = input else {
            return Ok(match self {
                Self::Json => "null".into(),
                Self::Field(field) => " ".repeat(field.width.unwrap_or(0)),
                _ => String::new(),
            });
        };
        let format_scalar = |scalar: &Scalar| match self {
            Self::Field(field) => field.apply(scalar),
            Self::Shell => Ok(shlex::try_quote(&scalar.text)?.into()),
            Self::Xml => Ok(escape_xml(&scalar.text)),
            _ => Ok(scalar.text.clone()),
        };
        let separator = match self {
            Self::Json => return Ok(input.json.to_string()),
            Self::Yaml(format) => return format.apply(input),
            Self::Hydra => return format_hydra_override(&input.json),
            Self::Flag(flag) => {
                ensure!(!input.json.is_f64(), "a flag needs the options true,false, not a float");
                let is_present = parse_flag(&input.format_text())?;
                return Ok(if is_present { flag.clone() } else { String::new() });
            }
            Self::Field(Field { width: Some(_), .. }) => "",
            _ => " ",
        };
        Ok(input.elements.iter().map(format_scalar).collect::<Result<Vec<_>>>()?.join(separator))
    }

    /// Fails unless it can write the values of `param`, so that no trial is spent to find out.
    pub fn validate(&self, param: &Param) -> Result<()> {
        let mut scalars = list_extreme_values(param).into_iter();
        scalars.try_for_each(|scalar| self.apply(Some(&scalar.into())).map(drop))
    }
}

/// The options of a choice, or the finite bounds of a number.
pub fn list_extreme_values(param: &Param) -> Vec<Scalar> {
    match param.domain {
        Domain::Int { low, high, .. } => [low, high].map(Scalar::from_json).into(),
        Domain::Float { low, high, .. } => {
            [low, high].into_iter().filter(|x| x.is_finite()).map(Scalar::from_json).collect()
        }
        Domain::Choice(ref labels) => {
            let build_scalar = |(level, label): (usize, &String)| {
                Scalar::from_option(label.clone(), choice::get_value(param, labels, level))
            };
            labels.iter().enumerate().map(build_scalar).collect()
        }
    }
}

fn is_option(text: &str) -> bool {
    text.starts_with('-')
        && text.trim_start_matches('-').starts_with(char::is_alphabetic)
        && !text.contains(char::is_whitespace)
}

impl Field {
    fn parse(text: &str) -> Option<Self> {
        let notation = text.chars().next_back().filter(|c| "feEd".contains(*c));
        let digits = text.strip_prefix(['<', '>']).unwrap_or(text);
        let digits = digits.strip_suffix(['f', 'e', 'E', 'd']).unwrap_or(digits);
        let (width, precision) =
            digits.split_once('.').map_or((digits, None), |(w, p)| (w, Some(p)));
        let parse_count = |digits: &str| {
            let is_plain = digits.bytes().all(|digit| digit.is_ascii_digit());
            digits.parse().ok().filter(|count| is_plain && *count <= MAX_DIGITS)
        };
        // A leading zero would mean zero padding.
        let width = match width {
            "" => None,
            _ => Some(parse_count(width).filter(|_| !width.starts_with('0'))?),
        };
        let precision = match (precision, notation) {
            (None, _) => None,
            (Some(_), None | Some('d')) => return None,
            (Some(digits), _) => Some(parse_count(digits)?),
        };
        let is_left_aligned = text.starts_with('<');
        (width.is_some() || notation.is_some()).then_some(Self {
            is_left_aligned,
            width,
            precision,
            notation,
        })
    }

    fn apply(self, scalar: &Scalar) -> Result<String> {
        let describe = || quote_text(&scalar.text);
        let get_number = || scalar.json.as_f64().with_context(|| describe() + " is not a number");
        let (precision, width) = (self.precision.unwrap_or(6), self.width.unwrap_or(usize::MAX));
        let text = match self.notation {
            Some('f') => format!("{:.precision$}", get_number()?),
            Some('e') => format_exponential(get_number()?, precision),
            Some('E') => format_exponential(get_number()?, precision).to_uppercase(),
            Some(_) => {
                let integer = scalar.json.as_i64();
                integer.with_context(|| describe() + " is not an integer")?.to_string()
            }
            None if scalar.is_float => format_within_width(get_number()?, width),
            None => scalar.text.clone(),
        };
        // A longer text would shift the fields after it, and the solver would misread them.
        ensure!(
            text.chars().count() <= width,
            "{} is wider than {width} characters",
            quote_text(&text)
        );
        Ok(match self.width {
            Some(width) if self.is_left_aligned => format!("{text:<width$}"),
            Some(width) => format!("{text:>width$}"),
            None => text,
        })
    }
}

fn escape_xml(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' | '\n' | '\r' | '\t' => format!("&#{};", u32::from(c)),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn apply(format: &str, value: Json) -> Result<String> {
        Format::parse(format)?.apply(Some(&Scalar::from_json(value).into()))
    }

    #[test]
    fn explicit_notations_match_printf() {
        for (format, value, expected) in [
            ("10.4f", json!(-1.23456), "   -1.2346"),
            (".3e", json!(12345.678), "1.235e+04"),
            ("<12.2E", json!(1e-120), "1.00E-120   "),
            ("5d", json!(42), "   42"),
            ("f", json!(2), "2.000000"),
        ] {
            assert_eq!(apply(format, value).unwrap(), expected);
        }
    }

    #[test]
    fn bare_width_keeps_the_most_digits_and_a_decimal_point() {
        for (value, expected) in [
            (0.123456789, "0.123457"),
            (-1.23456789e-7, "-1.23e-7"),
            (1234567.89, "1234568."),
            (1e-5, "  1.0e-5"),
            (2e20, " 2.0e+20"),
        ] {
            assert_eq!(apply("8", json!(value)).unwrap(), expected);
        }
    }

    #[test]
    fn overflow_and_invalid_formats_are_errors() {
        assert!(apply("4.2f", json!(123.0)).is_err() && apply("4", json!(1.5e-9)).is_err());
        assert!(apply("d", json!(1.5)).is_err() && apply("f", json!("steel")).is_err());
        for format in ["", "<", ".3", "08d", "8.2d", "8g", "9999", "+8", "8.f"] {
            assert!(Format::parse(format).is_err(), "{format}");
        }
    }
}
