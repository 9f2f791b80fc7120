//! Small operations on slices of numbers.

pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    fobo_gp::sum_over(a, b, |a, b| (a - b) * (a - b)).sqrt()
}

pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

pub fn norm(v: &[f64]) -> f64 {
    fobo_gp::dot(v, v).sqrt()
}

pub fn scaled(v: &[f64], factor: f64) -> Vec<f64> {
    v.iter().map(|v| v * factor).collect()
}

/// The `count` items with the lowest keys, lowest first. Ties go to the lower item.
pub fn select_lowest(items: impl Iterator<Item = (f64, usize)>, count: usize) -> Vec<usize> {
    let order = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    let mut items: Vec<_> = items.collect();
    if count < items.len() {
        items.select_nth_unstable_by(count, order);
        items.truncate(count);
    }
    items.sort_unstable_by(order);
    items.into_iter().map(|(_, item)| item).collect()
}

/// The value below which this fraction of the values lies.
pub fn quantile(values: impl Iterator<Item = f64>, fraction: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let rank = (fraction * values.len().checked_sub(1)? as f64).round() as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// Spearman's coefficient, unless one side is constant.
pub fn rank_correlation(pairs: impl IntoIterator<Item = (f64, impl PartialOrd)>) -> Option<f64> {
    let (a, b): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let [a, b] = [compute_centered_ranks(&a), compute_centered_ranks(&b)];
    Some(fobo_gp::dot(&a, &b) / (norm(&a) * norm(&b))).filter(|rho| rho.is_finite())
}

/// For each value, how many lie below it less how many lie above.
fn compute_centered_ranks<T: PartialOrd>(values: &[T]) -> Vec<f64> {
    let mut sorted = Vec::from_iter(values.iter().filter(|&x| x.partial_cmp(x).is_some()));
    sorted.sort_unstable_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let rank = |x: &T| {
        let [below, not_above] =
            [sorted.partition_point(|&y| y < x), sorted.partition_point(|&y| y <= x)];
        (below + not_above) as f64 - sorted.len() as f64
    };
    values.iter().map(rank).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_are_ranked_as_scipy_ranks_them() {
        let pairs = [1.0, 2.0, 3.0, 4.0, 5.0].into_iter().zip([5.0, 6.0, 7.0, 8.0, 7.0]);
        assert!((rank_correlation(pairs).unwrap() - 0.820_782_681_668_123).abs() < 1e-12);
    }

    #[test]
    fn constant_or_single_point_has_no_correlation() {
        assert_eq!(rank_correlation([(1.0, 7), (2.0, 7), (3.0, 7)]), None);
        assert_eq!(rank_correlation([(1.0, 7)]), None);
    }
}
