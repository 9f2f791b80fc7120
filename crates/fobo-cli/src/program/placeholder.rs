//! Finds the `{name}` placeholders in a command or a template. Every other brace is plain text.

use anyhow::{Result, bail, ensure};

use super::format::Format;
use crate::text::quote_text;

pub enum Segment {
    Text(String),
    Placeholder { name: String, format: Option<Format> },
}

/// What the text is, which decides whether some braces belong to another language.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// `{x:8}` may be code, and `${x:-a}` is the shell's.
    Command,
    Template,
    /// `${x}` is an interpolation of OmegaConf.
    YamlTemplate,
}

pub struct PlaceholderParser<'a> {
    pub is_known: &'a dyn Fn(&str) -> bool,
    pub syntax: Syntax,
}

impl PlaceholderParser<'_> {
    /// Rejects an unknown `{name}`, since it is most likely misspelled.
    pub fn parse(&self, mut rest: &str) -> Result<Vec<Segment>> {
        let (mut segments, mut text) = (Vec::new(), String::new());
        while let Some((before, after)) = rest.split_once('{') {
            text += before;
            let inner = &after[..after.find(['{', '}']).unwrap_or(after.len())];
            let tail = after[inner.len()..].strip_prefix('}');
            let Some((tail, (name, format))) = tail.zip(self.split_placeholder(inner)) else {
                text.push('{');
                rest = after;
                continue;
            };
            rest = tail;
            let (plain, doubled) = (format!("{{{inner}}}"), format!("{{{{{inner}}}}}"));
            if text.ends_with('{') && tail.starts_with('}') {
                text += inner;
            } else if text.ends_with('$') {
                let is_foreign = self.syntax == Syntax::YamlTemplate
                    || format.is_some_and(|format| format.starts_with('-'));
                ensure!(
                    is_foreign || !(self.is_known)(name),
                    "${plain} is ambiguous: write {plain} for fobo's value, or ${doubled} for a \
                     shell's variable"
                );
                text += &plain;
            } else if (self.is_known)(name) {
                let format = format.map(Format::parse).transpose()?;
                segments
                    .extend((!text.is_empty()).then(|| Segment::Text(std::mem::take(&mut text))));
                segments.push(Segment::Placeholder { name: name.into(), format });
            } else {
                bail!(
                    "there is no parameter {} for {plain}. To keep it as text, write {doubled}",
                    quote_text(name)
                );
            }
        }
        text += rest;
        segments.extend((!text.is_empty()).then_some(Segment::Text(text)));
        Ok(segments)
    }

    /// The name and the format between two braces, if that text is meant as a placeholder.
    fn split_placeholder<'a>(&self, inner: &'a str) -> Option<(&'a str, Option<&'a str>)> {
        let is_command = self.syntax == Syntax::Command;
        let is_element =
            |name: &str| name.split_once('[').is_some_and(|(vector, _)| (self.is_known)(vector));
        let is_meant = |name| (self.is_known)(name) || !is_command && is_element(name);
        if (self.is_known)(inner) || is_identifier(inner) {
            return Some((inner, None));
        }
        let Some((name, format)) = inner.rsplit_once(':') else {
            return is_meant(inner).then_some((inner, None));
        };
        let is_placeholder = match Format::parse(format) {
            Ok(Format::Field(_)) | Err(_) if is_command => false,
            // `{x: 1}` is a mapping in YAML or JavaScript.
            Err(_) => is_meant(name) && !format.starts_with(char::is_whitespace),
            // `{k:-v}` is one in Python.
            Ok(Format::Flag(flag)) if !flag.starts_with("--") => is_meant(name),
            Ok(_) => is_meant(name) || is_identifier(name),
        };
        is_placeholder.then_some((name, Some(format)))
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
}
