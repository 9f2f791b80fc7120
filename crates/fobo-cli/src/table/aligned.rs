//! Tables whose cells are separated by runs of spaces, as solvers, R and pandas print them.

use std::ops::Range;

use anyhow::{Result, bail};
use csv::StringRecord;

use super::cells::is_rule;
use crate::text::{LineCounter, pluralize};

/// The characters that turn a header, or a line below it, into a comment.
const COMMENT_MARKS: [char; 2] = ['#', '%'];

/// The words of `line`. A word in double quotes may contain spaces.
pub fn split_words(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line;
    std::iter::from_fn(move || {
        let text = Some(rest.trim_start()).filter(|text| !text.is_empty())?;
        let quoted = text.strip_prefix('"').and_then(|text| text.split_once('"'));
        let word;
        (word, rest) = quoted.or(text.split_once(char::is_whitespace)).unwrap_or((text, ""));
        Some(word)
    })
}

/// The header with a space in place of its comment mark, so that the columns stay aligned.
pub fn strip_comment_mark(header: &str) -> String {
    match header.trim_start().starts_with(COMMENT_MARKS) {
        true => header.replacen(COMMENT_MARKS, " ", 1),
        false => header.into(),
    }
}

/// The titles, and the rows with their line numbers. `text` starts at the header.
///
/// Rows are split into words if each has as many as the header. Otherwise cells are empty or
/// contain spaces, and only the alignment can tell the columns apart.
pub fn read_records(
    text: &str,
    first_line: usize,
) -> Result<(StringRecord, impl Iterator<Item = (usize, StringRecord)>)> {
    let mut lines = text.split(['\r', '\n']);
    let header = strip_comment_mark(lines.next().unwrap_or_default());
    let rows = lines.filter(|line| {
        !line.trim().is_empty() && !is_rule(line) && !line.trim_start().starts_with("# ")
    });
    let mut counter = LineCounter::new(text);
    let mut get_line_number = move |row: &str| {
        first_line - 1 + counter.advance_to(row.as_ptr().addr() - text.as_ptr().addr())
    };
    let title_count = split_words(&header).count();
    let spans = match rows.clone().find(|row| split_words(row).count() != title_count) {
        None => None,
        Some(row) => match find_column_spans(&header, rows.clone()) {
            Some(spans) => Some(spans),
            None => bail!(
                "line {}: the row has {}, the header has {title_count}, and the columns are not \
                 aligned",
                get_line_number(row),
                pluralize(split_words(row).count(), "cell")
            ),
        },
    };
    let split = move |line: &str| match &spans {
        None => split_words(line).collect(),
        Some(spans) => split_at_spans(line, spans),
    };
    Ok((split(&header), rows.map(move |row| (get_line_number(row), split(row)))))
}

fn split_at_spans(line: &str, spans: &[Range<usize>]) -> StringRecord {
    let chars: Vec<char> = line.chars().collect();
    let get_cell = |span: &Range<usize>| {
        let cell: String = chars.iter().take(span.end).skip(span.start).collect();
        cell.trim().to_owned()
    };
    spans.iter().map(get_cell).collect()
}

/// The character ranges of the columns, split where all lines have a space. `None` if a column
/// would hold two titles.
fn find_column_spans<'a>(
    header: &str,
    rows: impl Iterator<Item = &'a str>,
) -> Option<Vec<Range<usize>>> {
    let header: Vec<bool> = header.chars().map(|c| !c.is_whitespace()).collect();
    let mut has_data = vec![false; header.len()];
    for (position, c) in rows.flat_map(|row| row.chars().enumerate()) {
        has_data.resize(has_data.len().max(position + 1), false);
        has_data[position] |= !c.is_whitespace();
    }
    let has_title = |position: usize| header.get(position) == Some(&true);
    let is_used = |position: usize| has_data[position] || has_title(position);

    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut position = 0;
    while let Some(start) = (position..has_data.len()).find(|&at| is_used(at)) {
        position = (start..has_data.len()).find(|&at| !is_used(at)).unwrap_or(has_data.len());
        let span = start..position;
        let is_empty = |span: &Range<usize>| !has_data[span.clone()].contains(&true);
        let is_titled = |span: &Range<usize>| span.clone().any(has_title);
        // One space continues a cell's text, or a title such as `learning rate`. A first column
        // without a title is an index.
        let is_after_index = spans.len() == 1 && !is_titled(&spans[0]);
        let continues = |previous: &&mut Range<usize>| {
            let is_one_title = has_title(previous.end - 1)
                && has_title(start)
                && (is_empty(&span) || is_empty(previous));
            previous.end + 1 == start
                && !is_after_index
                && (!is_titled(&span) || is_one_title || !is_titled(previous))
        };
        match spans.last_mut().filter(continues) {
            Some(previous) => previous.end = span.end,
            None => spans.push(span),
        }
    }
    // Text without a title belongs to the column before it.
    spans.dedup_by(|span, previous| {
        let is_untitled = !span.clone().any(has_title);
        previous.end = if is_untitled { span.end } else { previous.end };
        is_untitled
    });
    let has_one_title = |span: &Range<usize>| {
        let titled: Vec<_> = span.clone().filter(|&at| has_title(at)).collect();
        titled.windows(2).all(|pair| pair[1] - pair[0] <= 2)
    };
    (spans.len() > 1 && spans.iter().all(has_one_title)).then_some(spans)
}
