//! Bounds the number of items that a chart or a statistic takes.

/// At most `max_count` evenly spaced items, with the first and the last.
pub fn sample_evenly<T: Copy>(items: &[T], max_count: usize) -> Vec<T> {
    let count = items.len().min(max_count);
    (0..count).map(|index| items[index * (items.len() - 1) / (count - 1).max(1)]).collect()
}
