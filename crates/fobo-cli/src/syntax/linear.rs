//! Parser of linear constraints such as `a + 2*b <= 1`, `a >= b` or `0 <= a - b <= 1`.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use fobo::{Linear, Param};

use crate::point::group_params;
use crate::text::quote_text;

/// Bounds the lookahead, which would make `1+1+1+…` quadratic. Any f64 fits in fixed notation.
const MAX_NUMBER_BYTES: usize = 1100;

/// A coefficient for each parameter, and then the constant.
type Coefficients = Vec<f64>;

/// One constraint for each comparison in `text`.
pub fn parse_constraints(text: &str, params: &[Param]) -> Result<Vec<Linear>> {
    let mut parser = Parser { rest: text, params };
    let mut constraints = Vec::new();
    let mut left = parser.parse_sum()?;
    while constraints.is_empty() || !parser.rest.trim().is_empty() {
        let Some(sign) = ["<=", ">=", "==", "="].into_iter().find(|sign| parser.consume(sign))
        else {
            bail!("expected +, -, <=, >= or = {}", parser.describe_position());
        };
        let right = parser.parse_sum()?;
        let mut difference: Coefficients = left.iter().zip(&right).map(|(a, b)| a - b).collect();
        let bound = difference.pop().map(|constant| 0.0 - constant);
        let terms = params.iter().zip(difference).filter(|(_, factor)| *factor != 0.0);
        constraints.push(Linear {
            terms: terms.map(|(param, factor)| (param.name.clone(), factor)).collect(),
            low: bound.filter(|_| sign != "<="),
            high: bound.filter(|_| sign != ">="),
        });
        left = right;
    }
    Ok(constraints)
}

struct Parser<'a> {
    rest: &'a str,
    params: &'a [Param],
}

impl Parser<'_> {
    fn parse_sum(&mut self) -> Result<Coefficients> {
        let constant = self.params.len();
        let mut sum = vec![0.0; constant + 1];
        let mut sign = self.parse_sign().or(Some(1.0));
        while let Some(factor) = sign {
            let (factor, indices) = self.parse_term(factor)?;
            indices.unwrap_or(constant..constant + 1).for_each(|index| sum[index] += factor);
            sign = self.parse_sign();
        }
        Ok(sum)
    }

    /// A product of numbers and at most one parameter or `sum(vector)`.
    fn parse_term(&mut self, mut factor: f64) -> Result<(f64, Option<Range<usize>>)> {
        let mut param = None;
        loop {
            if let Some(indices) = self.parse_vector_sum().or_else(|| self.parse_param()) {
                ensure!(param.replace(indices).is_none(), "a product of parameters is not linear");
            } else {
                let number = self.parse_number();
                let position = self.describe_position();
                factor *=
                    number.with_context(|| format!("expected a parameter or number {position}"))?;
            }
            if !self.consume("*") {
                return Ok((factor, param));
            }
        }
    }

    fn parse_vector_sum(&mut self) -> Option<Range<usize>> {
        let (name, rest) = self.rest.trim_start().strip_prefix("sum(")?.split_once(')')?;
        let group = group_params(self.params).find(|group| group.name == name.trim())?;
        self.rest = rest;
        Some(group.range)
    }

    /// The longest name that comes next, since names may hold signs themselves.
    fn parse_param(&mut self) -> Option<Range<usize>> {
        let rest = self.rest.trim_start();
        let ends_word = |after: &str| !after.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let names = self.params.iter().map(|param| &param.name).enumerate();
        let matches = names.filter(|(_, name)| rest.strip_prefix(*name).is_some_and(ends_word));
        let (index, name) = matches.max_by_key(|(_, name)| name.len())?;
        self.rest = &rest[name.len()..];
        Some(index..index + 1)
    }

    fn parse_number(&mut self) -> Option<f64> {
        let rest = self.rest.trim_start();
        let length = rest
            .bytes()
            .take(MAX_NUMBER_BYTES)
            .take_while(|c| b"0123456789.eE+-".contains(c))
            .count();
        let parse = |end: usize| Some((rest[..end].parse().ok()?, &rest[end..]));
        let number;
        (number, self.rest) = (1..=length).rev().find_map(parse)?;
        Some(number)
    }

    fn parse_sign(&mut self) -> Option<f64> {
        self.consume("+").then_some(1.0).or_else(|| self.consume("-").then_some(-1.0))
    }

    fn consume(&mut self, symbol: &str) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn describe_position(&self) -> String {
        match self.rest.trim() {
            "" => "at the end".into(),
            rest => format!("at {}", quote_text(rest)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String> {
        let mut params = ["a", "b", "a-b"].map(|name| Param::float(name, 0.0, 1.0)).to_vec();
        params.extend(Param::float("t", 0.0, 1.0).into_vector(&[2])?);
        let show = |c: &Linear| format!("{:?} {:?} {:?}", c.low, c.terms, c.high);
        Ok(parse_constraints(text, &params)?.iter().map(show).collect::<Vec<_>>().join("; "))
    }

    #[test]
    fn comparisons_are_parsed() {
        for (text, expected) in [
            ("a+2*b<=1", r#"None [("a", 1.0), ("b", 2.0)] Some(1.0)"#),
            ("-a >= b*1e-1 - 3", r#"Some(-3.0) [("a", -1.0), ("b", -0.1)] None"#),
            ("2*sum(t) - t[1] <= 1", r#"None [("t[0]", 2.0), ("t[1]", 1.0)] Some(1.0)"#),
            ("a-b + a = 1", r#"Some(1.0) [("a", 1.0), ("a-b", 1.0)] Some(1.0)"#),
            ("0 <= a <= 1", r#"None [("a", -1.0)] Some(0.0); None [("a", 1.0)] Some(1.0)"#),
        ] {
            assert_eq!(read(text).unwrap(), expected);
        }
    }

    #[test]
    fn invalid_constraints_are_rejected() {
        for text in ["", "a + b", "a * b <= 1", "a + c <= 1", "a < 1", "a <= 1,5", "a^2 <= 1"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
