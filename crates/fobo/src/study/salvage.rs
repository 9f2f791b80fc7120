//! Rebuilds a study from the readable events of a damaged store, and states what is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::state::StudyState;
use crate::space::Space;
use crate::store::event::Event;
use crate::store::scan::ScannedLog;
use crate::trial::State;

/// The most ranges of numbers that one message lists.
const MAX_LISTED_RANGES: usize = 10;

/// The state of the readable events, and a sentence on each kind of loss. `event_count` is the
/// length of the intact log, if that is known. Without a readable definition there is no state.
pub fn salvage_state(
    mut log: ScannedLog,
    event_count: Option<i64>,
    declared: Option<&Space>,
) -> Option<(StudyState, Vec<String>)> {
    let last_id = log.events.keys().last().copied().max(event_count)?;
    let mut losses = Vec::new();
    let unreadable_ids = find_gaps(log.events.keys().map(|&id| id as usize), 1..=last_id as usize);
    if !unreadable_ids.is_empty() {
        losses.push(format!("unreadable events: {}", format_ranges(&unreadable_ids)));
    }
    if event_count.is_none() {
        losses.push(format!("events after {last_id}, if there were any, are missing"));
    }
    if !log.has_checksums {
        infer_trial_numbers(&mut log.events);
    }

    let last_number = log.events.values().filter_map(Event::get_number).max();
    let mut events = log.events.into_values().skip_while(|e| !matches!(e, Event::Define { .. }));
    let mut state = StudyState::from_definition(events.next(), declared).ok()?;
    // From the number that a trial has in the store to its index among the recovered ones.
    let mut new_numbers = BTreeMap::new();
    let mut skipped_count = 0;
    for event in events {
        let is_applied = apply_renumbered(&mut state, event, &mut new_numbers, declared).is_some();
        skipped_count += usize::from(!is_applied);
    }

    if skipped_count > 0 {
        losses.push(format!("readable events that fit no recovered trial: {skipped_count}"));
    }
    let missing = last_number.map(|last| find_gaps(new_numbers.keys().copied(), 0..=last));
    if let Some(missing) = missing.filter(|missing| !missing.is_empty()) {
        let numbers = format_ranges(&missing);
        losses.push(format!("missing trials: {numbers}; the others are renumbered from 0"));
    }
    let ended = state.trials.iter().filter(|trial| trial.state() != State::Running);
    let last_trial = state.trials.len().checked_sub(1);
    let running = last_trial.map(|last| find_gaps(ended.map(|trial| trial.number), 0..=last));
    if let Some(running) = running.filter(|running| !running.is_empty() && !losses.is_empty()) {
        let numbers = format_ranges(&running);
        losses.push(format!("trials listed as running, whose results may be lost: {numbers}"));
    }
    Some((state, losses))
}

fn apply_renumbered(
    state: &mut StudyState,
    mut event: Event,
    new_numbers: &mut BTreeMap<usize, usize>,
    declared: Option<&Space>,
) -> Option<()> {
    if let Event::Begin(begin) = &mut event {
        let number = begin.number.take().filter(|n| !new_numbers.contains_key(n))?;
        begin.seed = begin.seed.or(Some(state.derive_trial_seed(number)));
        state.apply(event, declared).ok()?;
        new_numbers.insert(number, state.trials.len() - 1);
        return Some(());
    }
    if let Some(number) = event.get_number_mut() {
        *number = *new_numbers.get(number)?;
    }
    state.apply(event, declared).ok()
}

/// Numbers the `Begin` events of format 1, where a trial's number is its position among them.
///
/// After a gap, the events that name a trial give a lower bound on the lost `Begin` events. The
/// bound is accepted only if it and the lost `End` events fill the gap exactly. Otherwise no later
/// trial gets a number, since a wrong one would attach results to the wrong points.
fn infer_trial_numbers(events: &mut BTreeMap<i64, Event>) {
    let is_end = |event: &&Event| matches!(event, Event::End { .. });
    let ended: BTreeSet<_> = events.values().filter(is_end).filter_map(Event::get_number).collect();
    let mut events: Vec<_> = events.iter_mut().map(|(&id, event)| (id as usize, event)).collect();
    let (mut previous_id, mut next_number, mut explained_end_count) = (0, 0, 0);
    for segment in events.chunk_by_mut(|(id, _), (next_id, _)| id + 1 == *next_id) {
        let gap_length = segment[0].0 - previous_id - 1;
        let (mut begun_count, mut lost_count) = (next_number, 0);
        for (_, event) in &*segment {
            begun_count += usize::from(matches!(event, Event::Begin(_)));
            let required_count = event.get_number().map_or(0, |n| n.saturating_add(1));
            lost_count = lost_count.max(required_count.saturating_sub(begun_count));
        }
        next_number += lost_count.min(gap_length);
        if lost_count < gap_length {
            explained_end_count += gap_length - lost_count;
            if next_number - ended.range(..next_number).count() != explained_end_count {
                return;
            }
        }
        for (id, event) in segment {
            previous_id = *id;
            if let Event::Begin(begin) = event {
                begin.number = Some(next_number);
                next_number += 1;
            }
        }
    }
}

/// The parts of `range` that the ascending `numbers` leave out.
fn find_gaps(
    numbers: impl Iterator<Item = usize>,
    range: RangeInclusive<usize>,
) -> Vec<RangeInclusive<usize>> {
    let (mut gaps, mut next) = (Vec::new(), *range.start());
    for number in numbers {
        if number > next {
            gaps.push(next..=number - 1);
        }
        next = number.saturating_add(1);
    }
    gaps.extend((next <= *range.end()).then(|| next..=*range.end()));
    gaps
}

fn format_ranges(ranges: &[RangeInclusive<usize>]) -> String {
    let format_range = |range: &RangeInclusive<usize>| match (range.start(), range.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first} to {last}"),
    };
    let mut texts: Vec<_> = ranges.iter().take(MAX_LISTED_RANGES).map(format_range).collect();
    if ranges.len() > MAX_LISTED_RANGES {
        texts.push(format!("and {} more ranges", ranges.len() - MAX_LISTED_RANGES));
    }
    texts.join(", ")
}
