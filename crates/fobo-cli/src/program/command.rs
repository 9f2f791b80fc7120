//! A command line with `{name}` placeholders.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fobo::Space;

use super::format::Format;
use super::inputs::Placeholders;
use super::placeholder::{PlaceholderParser, Segment, Syntax};

/// The segments of each argument.
pub struct CommandTemplate(Vec<Vec<Segment>>);

impl CommandTemplate {
    /// `names` has the known placeholders, with the indices of their parameters in `space`.
    pub fn parse(
        command: &[String],
        names: &HashMap<String, Option<usize>>,
        space: &Space,
    ) -> Result<Self> {
        let is_known = |name: &str| names.contains_key(name);
        let parser = PlaceholderParser { is_known: &is_known, syntax: Syntax::Command };
        let arguments = command.iter().map(|argument| parser.parse(argument));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        for segment in arguments.iter().flatten() {
            if let Segment::Placeholder { name, format: Some(format) } = segment
                && let Some(index) = names[name]
            {
                format.validate(&space.params()[index]).with_context(|| format!("{{{name}}}"))?;
            }
        }
        Ok(Self(arguments))
    }

    pub fn has_placeholder(&self, expected: &str) -> bool {
        let mut segments = self.0.iter().flatten();
        segments.any(|s| matches!(s, Segment::Placeholder { name, .. } if name == expected))
    }

    /// The arguments. An option whose parameter is inactive is omitted, and a vector parameter that
    /// is a whole argument gives one argument for each element.
    pub fn fill(&self, values: &Placeholders) -> Result<Vec<String>> {
        let is_inactive = |segment: &Segment| match segment {
            Segment::Text(_) | Segment::Placeholder { format: Some(Format::Flag(_)), .. } => false,
            Segment::Placeholder { name, .. } => !values.contains_key(name),
        };
        let is_omitted = |index: usize| match (&self.0[index][..], self.0.get(index + 1)) {
            ([value], _) if is_inactive(value) => true,
            ([Segment::Text(key), value], _) => {
                !key.contains(char::is_whitespace) && is_inactive(value)
            }
            ([Segment::Text(flag)], Some(next)) if flag.starts_with('-') && !flag.contains('=') => {
                matches!(&next[..], [value] if is_inactive(value))
            }
            _ => false,
        };
        let fill_segment = |segment: &Segment| match segment {
            Segment::Text(text) => Ok(text.clone()),
            Segment::Placeholder { name, format } => {
                format.as_ref().unwrap_or(&Format::Raw).apply(values.get(name))
            }
        };
        let mut arguments = Vec::new();
        for index in (0..self.0.len()).filter(|&index| index == 0 || !is_omitted(index)) {
            match &self.0[index][..] {
                [Segment::Placeholder { name, format: None }] if values.contains_key(name) => {
                    arguments.extend(values[name].elements.iter().map(|s| s.text.clone()));
                }
                [flag @ Segment::Placeholder { format: Some(Format::Flag(_)), .. }]
                    if index > 0 =>
                {
                    arguments.extend(Some(fill_segment(flag)?).filter(|text| !text.is_empty()));
                }
                segments => {
                    arguments.push(segments.iter().map(fill_segment).collect::<Result<_>>()?);
                }
            }
        }
        Ok(arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::inputs::Scalar;

    /// Fills in a command in which `x` is 1 and `off` is inactive.
    fn fill(command: &[&str]) -> Result<Vec<String>> {
        let command: Vec<_> = command.iter().map(ToString::to_string).collect();
        let names = ["x", "off"].map(|name| (name.into(), None)).into();
        let template =
            CommandTemplate::parse(&command, &names, &Space::from_bounds(&[(0.0, 1.0)])?)?;
        template.fill(&[("x".into(), Scalar::from_json(1).into())].into())
    }

    #[test]
    fn only_placeholders_are_replaced() {
        let command =
            ["run", "--x={x}{x}", r#"{"a":{"b":{x}}}"#, "{{x}} ${HOME} {} {1} {x:.3f} {", ""];
        let filled = ["run", "--x=11", r#"{"a":{"b":1}}"#, "{x} ${HOME} {} {1} {x:.3f} {", ""];
        assert_eq!(fill(&command).unwrap(), filled);
    }

    #[test]
    fn option_of_inactive_parameter_is_omitted() {
        let command = ["run", "--a", "{off}", "--b={off}", "c={off}", "-d", "{x}", "f({x},{off})"];
        assert_eq!(fill(&command).unwrap(), ["run", "-d", "1", "f(1,)"]);
    }

    #[test]
    fn flag_is_present_only_if_true() {
        let command = ["run", "-v", "{off:--off}", "{x:-x}", "${x:-a} {k:-v} {x:-1}"];
        assert_eq!(fill(&command).unwrap(), ["run", "-v", "-x", "${x:-a} {k:-v} {x:-1}"]);
        assert!(fill(&["run", "{y:--y}"]).is_err());
    }

    #[test]
    fn ambiguous_placeholders_are_rejected() {
        assert!(fill(&["run", "{y}"]).is_err());
        assert!(fill(&["run", "${x}"]).is_err());
    }
}
