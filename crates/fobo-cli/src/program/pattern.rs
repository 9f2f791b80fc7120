//! Patterns that select numbers from the lines of a solver's output, such as `mass = {} kg`.
//!
//! Unlike a regular expression, a pattern cannot capture part of a number: it takes a whole word,
//! and a word that is not a number is an error.

use anyhow::{Context, Result, bail, ensure};

use crate::text::{self, quote_text};

/// Bounds the work at each position of a line. No number is longer.
const MAX_WORD_BYTES: usize = 512;

/// Which of the matching lines count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Selection {
    /// `{}`: all matches must agree.
    Only,
    /// `{last}`, for a value that is printed on every iteration.
    Last,
    /// `{all}`, for a column or a vector.
    All,
}

#[derive(Clone, Debug, PartialEq)]
enum Element {
    /// Text without whitespace. Any whitespace may surround it.
    Literal(String),
    Capture,
    /// `{_}`: any one word.
    Skip,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    /// With `HEADING ... PATTERN`, only the block below a line with this text is searched.
    heading: Option<String>,
    elements: Vec<Element>,
    selection: Selection,
    /// Whether it matches only at the start of a line, as after `^` or a leading placeholder.
    is_anchored: bool,
    /// Whether it has no letter or digit, so that it describes the columns of every row.
    is_table: bool,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let (heading, text) = match text.split_once(" ... ") {
            Some((heading, rest)) => (Some(collapse_whitespace(heading)), rest.trim()),
            None => (None, text.trim()),
        };
        let mut rest = text.strip_prefix('^').unwrap_or(text);
        let (mut elements, mut selections) = (Vec::new(), Vec::new());
        let split_literals = |text: &str| {
            Vec::from_iter(text.split_whitespace().map(|word| Element::Literal(word.into())))
        };
        while let Some((before, after)) = rest.split_once('{') {
            elements.extend(split_literals(before));
            let name;
            (name, rest) = after.split_once('}').context("a `{` is never closed")?;
            let selection = match name {
                "" => Some(Selection::Only),
                "last" => Some(Selection::Last),
                "all" => Some(Selection::All),
                "_" => None,
                _ => bail!("a pattern takes {{}}, {{last}}, {{all}} and {{_}}, not {{{name}}}"),
            };
            selections.extend(selection);
            elements.push(if selection.is_some() { Element::Capture } else { Element::Skip });
        }
        elements.extend(split_literals(rest));
        let &selection = selections.first().context("the pattern needs {}, {last} or {all}")?;
        ensure!(
            selections.iter().all(|other| *other == selection),
            "the pattern mixes {{}}, {{last}} and {{all}}"
        );
        let has_letter = |element: &Element| match element {
            Element::Literal(text) => text.contains(char::is_alphanumeric),
            _ => false,
        };
        let is_table = !elements.iter().any(has_letter);
        let is_anchored =
            text.starts_with('^') || is_table || !matches!(elements[0], Element::Literal(_));
        Ok(Self { heading, elements, selection, is_anchored, is_table })
    }

    /// The numbers of the last match in `line`, or `None` without a match or in a table's header.
    pub fn read_line(&self, line: &str) -> Result<Option<Vec<f64>>> {
        let is_header = |words: &Vec<&str>| words.iter().all(|word| parse_word(word).is_err());
        let words = self.find_matches(line).pop().filter(|words| !is_header(words));
        // A logger leaves a cell empty at the steps at which it has no value for it.
        let words = words.filter(|words| !self.is_table || !words.contains(&""));
        words.map(|words| words.into_iter().map(parse_word).collect()).transpose()
    }

    /// The captured words of each match in `line`.
    fn find_matches<'a>(&self, line: &'a str) -> Vec<Vec<&'a str>> {
        let first = match &self.elements[0] {
            Element::Literal(first) if !self.is_anchored => first,
            _ => return self.match_at(line).into_iter().collect(),
        };
        // `mass` must not match the end of `total_mass`.
        let is_word_start = |&start: &usize| {
            !(first.starts_with(is_word_char) && line[..start].ends_with(is_word_char))
        };
        let starts = line.match_indices(first.as_str()).map(|(start, _)| start);
        starts.filter(is_word_start).filter_map(|start| self.match_at(&line[start..])).collect()
    }

    fn match_at<'a>(&self, mut rest: &'a str) -> Option<Vec<&'a str>> {
        let mut captures = Vec::new();
        let get_literal = |index: usize| match self.elements.get(index) {
            Some(Element::Literal(text)) => Some(text.as_str()),
            _ => None,
        };
        for (index, element) in self.elements.iter().enumerate() {
            rest = rest.trim_start();
            if let Element::Literal(text) = element {
                rest = rest.strip_prefix(text)?;
                // `stress` must not match the start of `stress2`.
                if text.ends_with(is_word_char) && rest.starts_with(is_word_char) {
                    return None;
                }
                continue;
            }
            // The last column of a table ends at the same separator as the others.
            let previous = index.checked_sub(1).filter(|_| self.is_table).and_then(get_literal);
            let delimiter = get_literal(index + 1).or(previous);
            let word = take_word(rest, delimiter, *element == Element::Capture);
            // After a literal, a missing number is an error and not a mismatch, or else `{last}`
            // would take an earlier line for a truncated one.
            if word.is_empty()
                && index.checked_sub(1).and_then(get_literal).is_none()
                && delimiter.is_none()
            {
                return None;
            }
            rest = &rest[word.len()..];
            captures.extend((*element == Element::Capture).then_some(word));
        }
        Some(captures)
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_number(word: &str) -> bool {
    text::parse_number(word).is_ok()
}

/// The number that is all of `word`, apart from the punctuation of a sentence or a list.
fn parse_word(word: &str) -> Result<f64> {
    let stripped = word.trim_end_matches([',', ';', ')', ']', '}']);
    text::parse_number(stripped).or_else(|error| {
        text::parse_number(stripped.strip_suffix('.').unwrap_or(word)).map_err(|_| error)
    })
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The start of `text` up to whitespace or `delimiter`. A number may contain the delimiter, as
/// `1.5e3eV` does `e`, so a capture takes the longest prefix that is one.
fn take_word<'a>(text: &'a str, delimiter: Option<&str>, is_capture: bool) -> &'a str {
    let text = &text[..text.floor_char_boundary(MAX_WORD_BYTES)];
    // A no-break space may group thousands, so it does not end a word.
    let word = &text[..text.find(|c: char| c.is_ascii_whitespace()).unwrap_or(text.len())];
    let Some(delimiter) = delimiter else { return word };
    let prefixes = word.match_indices(delimiter).map(|(end, _)| &word[..end]).chain([word]);
    let number = prefixes.clone().filter(|prefix| is_capture && is_number(prefix)).last();
    number.or(prefixes.clone().next()).unwrap_or(word)
}

/// Applies a pattern to the lines of one file, in order.
pub struct Matcher<'a> {
    pattern: &'a Pattern,
    is_in_block: bool,
    has_block_match: bool,
    /// For `{last}`, an invalid match is an error only if no later one replaces it.
    numbers: Result<Vec<f64>>,
}

impl<'a> Matcher<'a> {
    pub fn new(pattern: &'a Pattern) -> Self {
        let is_in_block = pattern.heading.is_none();
        Self { pattern, is_in_block, has_block_match: false, numbers: Ok(Vec::new()) }
    }

    pub fn feed_line(&mut self, line: &str) -> Result<()> {
        let Pattern { heading, is_table, .. } = self.pattern;
        if heading.as_ref().is_some_and(|heading| collapse_whitespace(line).contains(heading)) {
            (self.is_in_block, self.has_block_match) = (true, false);
            return Ok(());
        }
        if !self.is_in_block {
            return Ok(());
        }
        if line.trim().is_empty() || *is_table && !self.is_table_row(line) {
            self.is_in_block = heading.is_none() || !self.has_block_match;
            return Ok(());
        }
        let matches = self.pattern.find_matches(line);
        ensure!(
            !is_table || !matches.is_empty(),
            "{} has too few columns",
            quote_text(line.trim())
        );
        matches.iter().try_for_each(|words| self.add_match(words))
    }

    /// The selected numbers.
    pub fn finish(self) -> Result<Vec<f64>> {
        let numbers = self.numbers?;
        ensure!(!numbers.is_empty(), "no line matches");
        Ok(numbers)
    }

    /// Headers, rules and comments are not rows. Fortran prints an overflow as asterisks.
    fn is_table_row(&self, line: &str) -> bool {
        let mut words = line.split(|c: char| c.is_whitespace() || ",;|:=\"()[]".contains(c));
        let is_overflow = |word: &str| word.starts_with("**") && self.has_block_match;
        !line.trim_start().starts_with(['#', '%'])
            && words
                .any(|word| is_number(word) || self.pattern.heading.is_none() && is_overflow(word))
    }

    fn add_match(&mut self, words: &[&str]) -> Result<()> {
        self.has_block_match = true;
        let parsed = words.iter().copied().map(parse_word).collect::<Result<Vec<_>>>();
        match (self.pattern.selection, &mut self.numbers) {
            (Selection::All, Ok(numbers)) => numbers.extend(parsed?),
            (Selection::Only, Ok(numbers)) => {
                let parsed = parsed?;
                let is_same = numbers.iter().zip(&parsed).all(|(a, b)| a.total_cmp(b).is_eq());
                ensure!(
                    is_same,
                    "the pattern matches both {numbers:?} and {parsed:?}: write {{last}} or \
                     {{all}} in place of {{}}, or make the pattern more specific"
                );
                *numbers = parsed;
            }
            _ => self.numbers = parsed,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(pattern: &str, output: &str) -> Result<Vec<f64>> {
        let pattern = Pattern::parse(pattern)?;
        let mut matcher = Matcher::new(&pattern);
        output.lines().try_for_each(|line| matcher.feed_line(line))?;
        matcher.finish()
    }

    #[test]
    fn patterns_select_whole_numbers() {
        let table = "Results\n time  T  p\n ---- ---- --\n 0 1.5 7\n\n# note 1\n 1 -2D1 8\nEND\n";
        let blocks = "stress, step 1\n\n node s\n 1 10\n 2 20\n\nstrain\n 1 0.1\n";
        for (pattern, output, expected) in [
            ("mass = {}", "total_mass = 9\n  mass=1.5e3 kg\n", &[1500.0][..]),
            ("stress {}", "stress2 9\nstress 4.", &[4.0]),
            ("^mass = {}", "total mass = 9\nmass = 2, ok", &[2.0]),
            ("E = {}eV", "E = -1.5e-3eV", &[-1.5e-3]),
            ("was {}.", "it was 1.5.", &[1.5]),
            ("Cd = {last}", "Cd = ***\nCd = 3\nCd = 2", &[2.0]),
            ("s{_}= {all}", "s(1)= 4 s(2)= 5", &[4.0, 5.0]),
            ("{} seconds", "done\n2.5 seconds", &[2.5]),
            ("{_} {all}", table, &[1.5, -20.0]),
            ("{_} {last} {last}", table, &[-20.0, 8.0]),
            ("{_},{all}", "t,y,z\n0,1.5,7\n1,2,8", &[1.5, 2.0]),
            ("stress, step ... {_} {all}", blocks, &[10.0, 20.0]),
        ] {
            assert_eq!(select(pattern, output).unwrap(), expected, "{pattern}");
        }
    }

    #[test]
    fn no_number_is_guessed() {
        for (pattern, output, cause) in [
            ("mass = {}", "mass = 1\nmass = 2", "matches both"),
            ("mass = {}", "mass = 1,5", "`1,5`"),
            ("mass = {}", "mass = 1\u{a0}500", "not a number"),
            ("mass = {}", "mass = 12kg", "`12kg`"),
            ("mass = {}", "mass = 1.0-100", "`1.0-100`"),
            ("mass = {}", "weight = 1", "no line"),
            ("Cd = {last}", "Cd = 3\nCd = ******", "`******`"),
            ("Cd = {last}", "Cd = 3\nCd = ", "not a number"),
            ("{_} {all}", "0 1\n1 ****\n2 3", "`****`"),
            ("{last}", "1\n*****", "`*****`"),
            ("{_} {all}", "0 1\n1", "too few columns"),
            ("{_},{all}", "0,1\n1,,5", "not a number"),
            ("mass", "", "needs {}"),
            ("{} {all}", "", "mixes"),
        ] {
            let error = select(pattern, output).unwrap_err().to_string();
            assert!(error.contains(cause), "{pattern}: {error}");
        }
    }
}
