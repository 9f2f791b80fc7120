//! Floats as text, in the notations that solvers and YAML parsers read.

/// An f64 has at most this many significant decimal digits.
const MAX_SIGNIFICANT_DIGITS: usize = 17;

/// As C's `%e`, whose exponent has a sign and at least two digits.
pub fn format_exponential(x: f64, precision: usize) -> String {
    let text = format!("{x:.precision$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// Adds the decimal point without which Fortran scales a number, and the sign of the exponent
/// without which YAML 1.1 reads a string.
pub fn add_point_and_sign(text: &str) -> String {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, ""));
    let point = if mantissa.contains('.') { "" } else { ".0" };
    match exponent {
        "" => format!("{mantissa}{point}"),
        _ if exponent.starts_with('-') => format!("{mantissa}{point}e{exponent}"),
        _ => format!("{mantissa}{point}e+{exponent}"),
    }
}

/// The exact form of `x` if it fits in `width`, and otherwise the most accurate one that does.
pub fn format_within_width(x: f64, width: usize) -> String {
    let exact = add_point_and_sign(&format!("{x:?}"));
    if exact.len() <= width {
        return exact;
    }
    let format_both = |digits: usize| {
        let point = if digits == 0 { "." } else { "" };
        [format!("{x:.digits$}{point}"), add_point_and_sign(&format!("{x:.digits$e}"))]
    };
    let get_error = |text: &String| text.parse().map_or(f64::INFINITY, |y: f64| (y - x).abs());
    let candidates = (0..=MAX_SIGNIFICANT_DIGITS).flat_map(format_both);
    // A form with no significant digit would pass 0 for a small number.
    let candidates = candidates.filter(|text| text.len() <= width && get_error(text) < x.abs());
    candidates.min_by(|a, b| get_error(a).total_cmp(&get_error(b))).unwrap_or(exact)
}
