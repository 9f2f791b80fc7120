//! Parameters as `name=low..high:log`, `name=a,b,c` and `name=0..1 when parent=a,b`.

use anyhow::{Context, Result, bail, ensure};
use fobo::{Condition, Domain, Param};
use serde_json::Value as Json;

use crate::choice;
use crate::point::PointReader;
use crate::text::{self, quote_text};

/// The core's limit, checked here too so that many vectors cannot exhaust the memory first.
const MAX_PARAMS: usize = 2000;
/// Each dimension of a vector parameter is one level of nesting in JSON.
const MAX_RANK: usize = 32;

/// A range of numbers as it was written.
#[derive(Default)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    pub int: bool,
    pub log: bool,
    pub step: Option<f64>,
    pub shape: Option<Vec<usize>>,
}

impl Range {
    pub fn into_param(self, name: &str) -> Result<Param> {
        let Self { low, high, int, log, step, shape } = self;
        let convert_to_integer = |x: f64| {
            ensure!(x.fract() == 0.0, "{x} is not an integer");
            Ok(x as i64)
        };
        let domain = if int {
            let [low, high, step] = [low, high, step.unwrap_or(1.0)].map(convert_to_integer);
            Domain::Int { low: low?, high: high?, log, step: step? }
        } else {
            Domain::Float { low, high, log, step }
        };
        let rank = shape.as_ref().map_or(0, Vec::len);
        ensure!(rank <= MAX_RANK, "a shape has at most {MAX_RANK} dimensions, got {rank}");
        Ok(Param { vector_shape: shape, ..Param::new(name, domain) })
    }
}

/// The options that follow a range or a list of choices alike.
#[derive(Default)]
pub struct Modifiers {
    pub default: Option<Json>,
    pub is_fidelity: bool,
    pub costs: Option<Vec<f64>>,
}

impl Modifiers {
    /// Splits `text` into its `:default=`, `:fidelity` and `:costs=`, and all the rest.
    fn split_off(text: &str) -> Result<(String, Self)> {
        // A colon inside a JSON list belongs to a label.
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Vec<Json>>();
        let list_length = stream.next().and_then(Result::ok).map_or(0, |_| stream.byte_offset());
        let mut parts = text[list_length..].split(':');
        let mut rest = format!("{}{}", &text[..list_length], parts.next().unwrap_or_default());
        let mut modifiers = Self::default();
        while let Some(part) = parts.next() {
            match (part.trim(), part.trim().split_once('=')) {
                ("fidelity", _) => modifiers.is_fidelity = true,
                (_, Some(("costs", costs))) => {
                    let costs = costs.split(',').map(text::parse_number);
                    modifiers.costs = Some(costs.collect::<Result<_>>().context("costs")?);
                }
                (_, Some(("default", value))) => {
                    // A label may have colons, whereas a range's number may precede an option.
                    let is_range = rest.contains("..") && !rest.contains(',');
                    let tail = parts.by_ref().take(if is_range { 0 } else { usize::MAX });
                    let words: Vec<_> = [value].into_iter().chain(tail).collect();
                    modifiers.default = Some(words.join(":").into());
                }
                _ => rest += &format!(":{part}"),
            }
        }
        Ok((rest, modifiers))
    }

    pub fn apply(self, mut param: Param) -> Result<Param> {
        ensure!(self.is_fidelity || self.costs.is_none(), "`costs` needs `fidelity`");
        if let Some(value) = &self.default {
            let reader = PointReader::new(std::slice::from_ref(&param));
            let default = reader.convert_coordinate(0, value).context("default")?;
            ensure!(!default.is_nan(), "the default has no value");
            param.default = Some(default);
        }
        if self.is_fidelity {
            let is_choice = matches!(param.domain, Domain::Choice(_));
            ensure!(is_choice, "a fidelity is a list of levels, such as 20,80,400");
            param = param.into_fidelity(self.costs.as_deref())?;
        }
        Ok(param)
    }
}

/// A whole declaration, `name=values`.
pub fn parse_declaration(text: &str) -> Result<Param> {
    let (name, values) = text.split_once('=').context("expected NAME=LOW..HIGH or NAME=A,B,C")?;
    parse_param(name.trim(), values)
}

/// The parameter `name`, from what follows the equals sign. A vector parameter stays one `Param`
/// with a `vector_shape`, until `expand_vectors` splits it.
pub fn parse_param(name: &str, text: &str) -> Result<Param> {
    let (values, when) = match text.rsplit_once(" when ") {
        Some((values, when)) if when.contains('=') => (values, Some(parse_condition(when)?)),
        _ => (text, None),
    };
    let (values, modifiers) = Modifiers::split_off(values.trim())?;
    let param = match modifiers.is_fidelity && !values.contains("..") {
        true => parse_choice(name, values.trim())?,
        false => parse_values(name, values.trim())?,
    };
    Ok(Param { when, ..modifiers.apply(param)? })
}

/// Replaces each declaration of a vector parameter by its elements.
pub fn expand_vectors(declarations: Vec<Param>) -> Result<Vec<Param>> {
    let mut params = Vec::new();
    for param in declarations {
        match param.vector_shape.clone() {
            Some(shape) => params.extend(param.into_vector(&shape)?),
            None => params.push(param),
        }
        ensure!(params.len() <= MAX_PARAMS, "the limit is {MAX_PARAMS} parameters");
    }
    Ok(params)
}

/// `parent=a,b`.
pub fn parse_condition(text: &str) -> Result<Condition> {
    let (parent, values) = text.split_once('=').context("a condition is PARENT=A,B")?;
    let choice = parse_choice(parent, values.trim())?;
    let Domain::Choice(labels) = choice.domain.clone() else { bail!("a condition is PARENT=A,B") };
    choice.when(parent.trim(), labels).when.context("a condition is PARENT=A,B")
}

/// A choice between the entries of a JSON or TOML list, which keep their types.
pub fn build_typed_choice(name: &str, values: Vec<Json>) -> Result<Param> {
    if let Some(object) = values.iter().find(|value| value.is_object()) {
        bail!("a choice cannot be an object, got {}", quote_text(&object.to_string()));
    }
    Ok(Param::typed_choice(name, values))
}

fn parse_values(name: &str, text: &str) -> Result<Param> {
    let is_numeric = text.trim_start_matches(['-', '−', '+', '.']).starts_with(char::is_numeric);
    let is_one_word = !text.contains([',', '/', '\\', '[']);
    if text.contains("..") && (is_numeric || is_one_word) {
        return parse_range(text)?.into_param(name);
    }
    if let Ok(x) = text::parse_number(text) {
        let int = text.parse::<i64>().is_ok();
        return Range { low: x, high: x, int, ..Range::default() }.into_param(name);
    }
    // Each of these would make a valid choice, but is almost certainly a malformed range.
    let bracketed = text.strip_prefix(['[', '(']).and_then(|text| text.strip_suffix([']', ')']));
    let pair = bracketed.and_then(|pair| pair.split_once(','));
    let is_number = |text| text::parse_number(text).is_ok();
    let looks_like_range = is_numeric && is_one_word
        || pair.is_some_and(|(a, b)| is_number(a) && is_number(b))
        || [":int", ":log"].iter().any(|option| text.ends_with(option))
        || text.contains(":shape=");
    ensure!(
        !looks_like_range,
        "{} is neither a range, LOW..HIGH, nor choices, A,B",
        quote_text(text)
    );
    parse_choice(name, text)
}

fn parse_range(text: &str) -> Result<Range> {
    let mut parts = text.split(':').map(str::trim);
    let bounds = parts.next().filter(|bounds| !bounds.contains("..."));
    let (low, high) = bounds.and_then(|b| b.split_once("..")).context("a range is LOW..HIGH")?;
    let mut range =
        Range { low: text::parse_number(low)?, high: text::parse_number(high)?, ..<_>::default() };
    for option in parts {
        match (option, option.split_once('=')) {
            ("int", _) => range.int = true,
            ("log", _) => range.log = true,
            (_, Some(("step", step))) => range.step = Some(text::parse_number(step)?),
            (_, Some(("shape", shape))) => {
                let lengths = shape.split('x').map(str::parse).collect::<Result<_, _>>();
                range.shape = Some(lengths.context("a shape is N, or ROWSxCOLUMNS")?);
            }
            _ => bail!(
                "a range takes :int, :log, :step=SIZE, :shape=N and :default=X, not {}",
                quote_text(option)
            ),
        }
    }
    Ok(range)
}

fn parse_choice(name: &str, text: &str) -> Result<Param> {
    if text.starts_with('[') {
        return build_typed_choice(name, serde_json::from_str(text).context("not a JSON list")?);
    }
    let labels = text.split(',').map(str::trim);
    ensure!(!labels.clone().any(str::is_empty), "a choice is empty");
    Ok(Param::labelled_choice(name, labels.map(|label| (label, choice::infer_value(label)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_parsed() {
        let stepped = Domain::Int { low: 64, high: 1312, log: false, step: 160 };
        for (text, param) in [
            ("x=-1..1", Param::float("x", -1.0, 1.0)),
            ("x = -.5 .. 1e3", Param::float("x", -0.5, 1000.0)),
            ("x=1e-5..1:log", Param::log_float("x", 1e-5, 1.0)),
            ("x=1..1e3:log:int", Param::log_int("x", 1, 1000)),
            ("x=64..1312:int:step=160", Param::new("x", stepped)),
            ("x=3", Param::int("x", 3, 3)),
            ("x=0.5", Param::float("x", 0.5, 0.5)),
            ("x=relu", Param::typed_choice("x", ["relu"])),
            ("x=16, 32", Param::typed_choice("x", [16, 32])),
            ("x=../a,../b", Param::typed_choice("x", ["../a", "../b"])),
            ("x==1+1,\"a b\"", Param::typed_choice("x", ["=1+1", "\"a b\""])),
            (
                r#"x=["a,b", "", 2]"#,
                Param::typed_choice("x", [Json::from("a,b"), "".into(), 2.into()]),
            ),
            ("x=0..1 when opt=sgd,nag", Param::float("x", 0.0, 1.0).when("opt", ["sgd", "nag"])),
        ] {
            assert_eq!(parse_declaration(text).unwrap(), param, "{text}");
        }
    }

    #[test]
    fn malformed_ranges_are_rejected() {
        for values in [
            "",
            "0:1",
            "0-1",
            "[0, 1]",
            "(0,1)",
            "0...5",
            "0,5..1,5",
            "..1",
            "a..b",
            "0..1:lg",
            "0.5..3:int",
            "1,2,4:int",
            "a,,b",
            "0..1:shape=",
            "a,b:shape=2",
            "0..1 when",
        ] {
            assert!(parse_param("x", values).is_err(), "{values}");
        }
    }
}
