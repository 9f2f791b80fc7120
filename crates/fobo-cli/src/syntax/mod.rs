//! Parsers for the values of flags and study files.

pub mod linear;
pub mod param;

use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::text::{self, quote_text};

/// Seconds, or a time with units such as `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = match text::parse_number(text) {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let format_error =
        || format!("{} is not a positive time, such as 90, 15m or 1h30m", quote_text(text));
    duration.filter(|duration| !duration.is_zero()).with_context(format_error)
}

/// One of the library's enums, by the name that it has in files.
pub fn parse_keyword<T: DeserializeOwned>(name: impl AsRef<str>) -> Result<T, value::Error> {
    T::deserialize(name.as_ref().into_deserializer())
}
