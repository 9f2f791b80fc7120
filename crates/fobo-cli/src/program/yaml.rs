//! Values in YAML templates and in Hydra overrides, written so that a string stays that string.

use anyhow::{Result, ensure};
use serde_json::Value as Json;

use super::inputs::Input;
use super::number::add_point_and_sign;
use crate::text::quote_text;

/// Stands for a placeholder in a scanned line. No template contains this byte.
pub const PLACEHOLDER_BYTE: u8 = 0;

/// Where a placeholder is in a YAML document.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Context {
    /// It is a whole key or value.
    #[default]
    Node,
    /// It is part of an unquoted scalar.
    Plain,
    SingleQuoted,
    DoubleQuoted,
    /// It is in a block scalar or a comment, which have no escapes.
    Verbatim,
}

/// What becomes of `${`, which OmegaConf evaluates and other YAML readers do not.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Interpolation {
    #[default]
    Reject,
    Keep,
    Escape,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct YamlFormat {
    pub context: Context,
    pub interpolation: Interpolation,
    /// Whether options such as `1e-4` are written as numbers, although their type is string.
    pub is_numeric: bool,
}

impl YamlFormat {
    pub fn apply(self, input: &Input) -> Result<String> {
        match &input.json {
            _ if self.context != Context::Node => self.escape_text(&input.format_text()),
            json => format_nested(json, &|text| match text.parse::<f64>() {
                Ok(x) if self.is_numeric => Ok(add_point_and_sign(&format!("{x:?}"))),
                _ => Ok(format!("\"{}\"", self.escape_text(text)?)),
            }),
        }
    }

    fn escape_text(self, text: &str) -> Result<String> {
        ensure!(
            self.interpolation != Interpolation::Reject || !text.contains("${"),
            "Hydra and OmegaConf would evaluate {}: escape it with :hydra, or keep it with :yaml",
            quote_text(text)
        );
        let text = match self.interpolation {
            Interpolation::Escape => escape_token(text, "${"),
            _ => text.into(),
        };
        let is_valid = match self.context {
            Context::Node | Context::DoubleQuoted => true,
            Context::Plain => is_plain_text(&text),
            Context::SingleQuoted | Context::Verbatim => !text.contains(needs_escape),
        };
        ensure!(
            is_valid,
            "{} could change the file's syntax: put the YAML value in double quotes",
            quote_text(&text)
        );
        let escape_char = |c: char| match c {
            '"' | '\\' => format!("\\{c}"),
            _ if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
            _ => c.into(),
        };
        Ok(match self.context {
            Context::Node | Context::DoubleQuoted => text.chars().map(escape_char).collect(),
            Context::SingleQuoted => text.replace('\'', "''"),
            Context::Plain | Context::Verbatim => text,
        })
    }
}

/// The value in the grammar of Hydra's command-line overrides.
pub fn format_hydra_override(json: &Json) -> Result<String> {
    format_nested(json, &|text| {
        let escaped = escape_token(&escape_token(text, "${"), "'");
        Ok(format!("'{}'", double_final_backslashes(&escaped)))
    })
}

/// A scalar or nested lists, in the flow style that YAML and Hydra share.
fn format_nested(json: &Json, format_string: &dyn Fn(&str) -> Result<String>) -> Result<String> {
    Ok(match json {
        Json::String(text) => format_string(text)?,
        Json::Array(items) => {
            let items = items.iter().map(|item| format_nested(item, format_string));
            format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(", "))
        }
        _ if json.is_f64() => add_point_and_sign(&json.to_string()),
        _ => json.to_string(),
    })
}

/// Whether `text` means itself in any part of an unquoted scalar, as a typical path does.
fn is_plain_text(text: &str) -> bool {
    let is_safe = |c: char| c.is_alphanumeric() || "_.+-/\\".contains(c);
    text.chars().all(|c| is_safe(c) || " :@~=()".contains(c))
        && text.chars().next().is_none_or(is_safe)
        && !(text.starts_with("- ") || text.contains(": ") || text.ends_with([' ', ':']))
}

/// Whether YAML forbids the character, or takes it for a line break.
fn needs_escape(c: char) -> bool {
    c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c)
}

/// OmegaConf's escape: a backslash before each `token`, with the preceding backslashes doubled.
fn escape_token(text: &str, token: &str) -> String {
    let escape_piece = |piece: &str| match piece.strip_suffix(token) {
        Some(before) => format!("{}\\{token}", double_final_backslashes(before)),
        None => piece.into(),
    };
    text.split_inclusive(token).map(escape_piece).collect()
}

fn double_final_backslashes(text: &str) -> String {
    text.to_owned() + &text[text.trim_end_matches('\\').len()..]
}

/// Follows enough of YAML's syntax, line by line, to give each placeholder's context. A parser
/// cannot do that, since a template is not valid YAML until it is filled.
#[derive(Default)]
pub struct YamlScanner {
    context: Context,
    flow_depth: usize,
    /// The indentation that the lines of the current block scalar exceed.
    block_indentation: Option<usize>,
}

impl YamlScanner {
    /// The context of each `PLACEHOLDER_BYTE` of the next line.
    pub fn scan_line(&mut self, line: &[u8]) -> Vec<Context> {
        use Context::{DoubleQuoted, Node, Plain, SingleQuoted, Verbatim};

        let count_leading = |bytes: &[u8]| line.iter().take_while(|b| bytes.contains(b)).count();
        let is_blank = line.trim_ascii().is_empty();
        self.block_indentation.take_if(|parent| !is_blank && count_leading(b" ") <= *parent);
        if !matches!(self.context, SingleQuoted | DoubleQuoted) {
            self.context = if self.block_indentation.is_some() { Verbatim } else { Node };
        }
        let (mut contexts, mut is_escaped, mut is_in_property) = (Vec::new(), false, false);
        for (index, &byte) in line.iter().enumerate() {
            let (before, rest) = (&line[..index], &line[index + 1..]);
            let ends_word = rest.first().is_none_or(u8::is_ascii_whitespace);
            let is_in_flow = self.flow_depth > 0;
            if byte == PLACEHOLDER_BYTE {
                let is_partial = self.context == Node && !self.is_node_end(rest);
                contexts.push(if is_partial { Plain } else { self.context });
            }
            self.context = match (self.context, byte) {
                (DoubleQuoted, b'"') if !is_escaped => Node,
                (SingleQuoted, b'\'') => Node,
                (SingleQuoted | DoubleQuoted | Verbatim, _) => self.context,
                (_, b'#') if before.last().is_none_or(u8::is_ascii_whitespace) => Verbatim,
                (_, b':') if ends_word => Node,
                (_, b',') if is_in_flow => Node,
                (_, b']' | b'}') if is_in_flow => {
                    self.flow_depth -= 1;
                    Node
                }
                (Node, b'[' | b'{') => {
                    self.flow_depth += 1;
                    Node
                }
                (Node, b'"') => DoubleQuoted,
                (Node, b'\'') => SingleQuoted,
                (Node, b'|' | b'>') => {
                    let prefix: &[u8] = if before.contains(&b':') { b" -" } else { b" " };
                    self.block_indentation = Some(count_leading(prefix));
                    Verbatim
                }
                // A node follows its anchor or its tag.
                (Node, b'&' | b'!') => {
                    is_in_property = true;
                    Plain
                }
                (Plain, b' ') if std::mem::take(&mut is_in_property) => Node,
                (Node, b'-' | b'?') if ends_word => Node,
                (Node, b' ' | b'\t' | b':') => Node,
                _ => Plain,
            };
            is_escaped = byte == b'\\' && !is_escaped;
        }
        contexts
    }

    /// Whether an unquoted scalar ends before `rest`.
    fn is_node_end(&self, rest: &[u8]) -> bool {
        match rest.trim_ascii_start() {
            [] => true,
            [b'#', ..] => rest[0] != b'#',
            [b':', after @ ..] => after.first().is_none_or(u8::is_ascii_whitespace),
            [b',' | b']' | b'}', ..] => self.flow_depth > 0,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Context::*;
    use super::*;

    #[test]
    fn plain_text_excludes_syntax() {
        assert!(["/home/a b/runs (2)", "C:\\runs", "-1", ""].into_iter().all(is_plain_text));
        assert!(!["a: b", "a:", "- a", "a #b", " a", "@a", "a,b"].into_iter().any(is_plain_text));
    }

    #[test]
    fn placeholder_contexts_are_found() {
        for (document, expected) in [
            ("a: @  # @\n@: 1\n- @\r\n", &[Node, Verbatim, Node, Node][..]),
            ("a: runs/@\nb: @_@\nc: it's @\nd: @, e", &[Plain; 5]),
            ("a: [@, {b: @},\n  \"@\"]\nc: &x @", &[Node, Node, DoubleQuoted, Node]),
            ("a: 'it''s @'\nb: \"\\\" @\n  @\"", &[SingleQuoted, DoubleQuoted, DoubleQuoted]),
            ("- a: |\n    b: @\n\n    '@\n  c: @", &[Verbatim, Verbatim, Node]),
        ] {
            let (document, mut scanner) = (document.replace('@', "\0"), YamlScanner::default());
            let lines = document.split_inclusive('\n');
            let actual: Vec<_> = lines.flat_map(|l| scanner.scan_line(l.as_bytes())).collect();
            assert_eq!(actual, expected, "{document:?}");
        }
    }
}
