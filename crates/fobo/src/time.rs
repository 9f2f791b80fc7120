//! Timestamps and durations at the resolution of a store, which is one microsecond.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::error::{Result, require};

/// From 1970 to the year 10000, past which neither RFC 3339 nor Python can express a date.
const MAX_MICROSECONDS: u64 = 253_402_300_800_000_000 - 1;

/// A duration, or a timestamp as the duration since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Microseconds(u64);

impl Microseconds {
    /// The current time, or `None` if the system clock is outside the years 1970 to 9999.
    pub fn now() -> Option<Self> {
        Self::from_timestamp(SystemTime::now()).ok()
    }

    pub fn from_timestamp(timestamp: SystemTime) -> Result<Self> {
        let since_epoch = timestamp.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::MAX);
        let microseconds = round_duration(since_epoch);
        require!(
            microseconds <= MAX_MICROSECONDS,
            "`started_at` must be in the years 1970 to 9999"
        );
        Ok(Self(microseconds))
    }

    pub fn from_duration(duration: Duration) -> Result<Self> {
        let microseconds = round_duration(duration);
        require!(
            microseconds <= MAX_MICROSECONDS,
            "`duration` must be below 8000 years, got {duration:?}"
        );
        Ok(Self(microseconds))
    }

    pub fn to_timestamp(self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.to_duration()
    }

    pub fn to_duration(self) -> Duration {
        Duration::from_micros(self.0.min(MAX_MICROSECONDS))
    }
}

fn round_duration(duration: Duration) -> u64 {
    u64::try_from((duration.as_nanos() + 500) / 1000).unwrap_or(u64::MAX)
}
