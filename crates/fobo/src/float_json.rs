//! JSON encodings of the floats that JSON lacks, and of long arrays.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

fn replace_nulls(list: Vec<Option<f64>>) -> Vec<f64> {
    list.into_iter().map(|x| x.unwrap_or(f64::NAN)).collect()
}

/// Reads `null`, which is how JSON writes NaN, back as NaN.
pub fn deserialize_list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<f64>, D::Error> {
    Vec::deserialize(input).map(replace_nulls)
}

/// Like [`deserialize_list`], for a list that may be absent.
pub fn deserialize_optional_list<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<f64>>, D::Error> {
    Ok(Option::deserialize(input)?.map(replace_nulls))
}

/// A number, or the string `"-inf"`, which is the value of an infinitely slack constraint.
pub mod number_or_negative_infinity {
    use super::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    enum Encoded {
        #[serde(rename = "-inf")]
        NegativeInfinity,
        #[serde(untagged)]
        Number(f64),
    }

    pub fn serialize<S: Serializer>(&value: &f64, output: S) -> Result<S::Ok, S::Error> {
        let is_infinite = value == f64::NEG_INFINITY;
        if is_infinite { Encoded::NegativeInfinity } else { Encoded::Number(value) }
            .serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
        Ok(match Encoded::deserialize(input)? {
            Encoded::NegativeInfinity => f64::NEG_INFINITY,
            Encoded::Number(value) => value,
        })
    }
}

/// Little-endian doubles in base64: exact, and half the size of decimals.
pub mod packed {
    use super::{BASE64_STANDARD, Deserialize, Deserializer, Engine, Error, Serializer};

    pub fn serialize<S: Serializer>(values: &[f64], output: S) -> Result<S::Ok, S::Error> {
        let doubles: Vec<[u8; 8]> = values.iter().map(|value| value.to_le_bytes()).collect();
        output.serialize_str(&BASE64_STANDARD.encode(doubles.as_flattened()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<f64>, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(input)?).map_err(Error::custom)?;
        match bytes.as_chunks() {
            (doubles, []) => Ok(doubles.iter().copied().map(f64::from_le_bytes).collect()),
            _ => Err(Error::invalid_length(bytes.len(), &"a multiple of 8 bytes")),
        }
    }
}

/// Like [`packed`], for an array that is skipped when it is absent.
pub mod optional_packed {
    use super::{Deserializer, Serializer, packed};

    pub fn serialize<S: Serializer>(
        values: &Option<Vec<f64>>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        packed::serialize(values.as_deref().unwrap_or_default(), output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<f64>>, D::Error> {
        packed::deserialize(input).map(Some)
    }
}
