//! A number that was chosen by measurement. Each stands beside its component, with its reason.
//!
//! A build with the `ablation` feature reads overrides from `FOBO_ABLATION`, a JSON object such as
//! `{"scheduler.discount": 0.8}`, so that an experiment needs no edit of the source.

/// A named constant. Lengths are in the unit cube.
#[derive(Clone, Copy, Debug)]
pub struct Tunable {
    #[cfg_attr(not(feature = "ablation"), expect(dead_code))]
    name: &'static str,
    default: f64,
}

impl Tunable {
    pub const fn new(name: &'static str, default: f64) -> Self {
        Self { name, default }
    }

    pub fn get(self) -> f64 {
        #[cfg(feature = "ablation")]
        if let Some(value) = OVERRIDES.get(self.name) {
            return *value;
        }
        self.default
    }

    pub fn get_count(self) -> usize {
        self.get() as usize
    }
}

#[cfg(feature = "ablation")]
static OVERRIDES: std::sync::LazyLock<std::collections::BTreeMap<String, f64>> =
    std::sync::LazyLock::new(|| {
        let text = std::env::var("FOBO_ABLATION").unwrap_or_else(|_| "{}".into());
        serde_json::from_str(&text).expect("FOBO_ABLATION must be a JSON object of numbers")
    });
