//! Maps a trial's best report to its result. An objective may report one metric and return another.

/// The increasing map that matches the quantiles of the complete trials' reports and results. It is
/// the identity where they are the same.
#[derive(Debug)]
pub struct Calibration {
    /// Sorted, as are the results.
    reports: Vec<f64>,
    results: Vec<f64>,
}

impl Calibration {
    /// From each complete trial's best report and its result. `None` without any.
    pub fn new(pairs: impl Iterator<Item = (f64, f64)>) -> Option<Self> {
        let finite = pairs.filter(|(report, result)| report.is_finite() && result.is_finite());
        let (mut reports, mut results): (Vec<f64>, Vec<f64>) = finite.unzip();
        reports.sort_by(f64::total_cmp);
        results.sort_by(f64::total_cmp);
        (!reports.is_empty()).then_some(Self { reports, results })
    }

    pub fn apply(&self, report: f64) -> f64 {
        let (last, upper) = (self.reports.len() - 1, self.reports.partition_point(|&r| r < report));
        // Beyond either end it continues at the overall slope.
        let (low, high) = if (1..=last).contains(&upper) { (upper - 1, upper) } else { (0, last) };
        let slope =
            (self.results[high] - self.results[low]) / (self.reports[high] - self.reports[low]);
        self.results[low]
            + (report - self.reports[low]) * if slope.is_finite() { slope } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::Calibration;

    #[test]
    fn affine_metric_is_recovered() {
        let map =
            Calibration::new([3.0, 1.0, 2.0].map(|r| (r, 100.0 * r + 5.0)).into_iter()).unwrap();
        assert_eq!([0.0, 1.5, 3.0, 9.0].map(|r| map.apply(r)), [5.0, 155.0, 305.0, 905.0]);
        assert_eq!(Calibration::new([(1.0, 1.0)].into_iter()).unwrap().apply(4.0), 4.0);
    }
}
