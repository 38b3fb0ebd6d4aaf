//! Making a failing history as short and plain as it can be while it fails the same check.

use std::{num::NonZeroUsize, sync::Arc};

use serde_json::Value;

use super::{
    Counterexample,
    draw::{pointers, remove},
    plan::Plan,
    search::replay,
    step::{Cascade, Step},
};
use crate::kit::parallel;

type History = Vec<Step>;

pub(super) fn shrink(plan: &Arc<Plan>, mut best: Counterexample) -> Counterexample {
    let passes: [fn(&Plan, &History) -> Vec<History>; 4] = [shorter, plainer, smaller_specs, reaimed];
    loop {
        let before = best.0.steps.clone();
        for pass in passes {
            // Candidates before the last one that failed have been tried, in much the same form.
            let mut tried = 0;
            loop {
                let candidates = pass(plan, &best.0.steps);
                let candidates = candidates.get(tried..).unwrap_or_default();
                let fails = |index: usize| {
                    replay(plan, &candidates[index]).err().filter(|found| found.is_like(&best))
                };
                let Some((index, found)) = parallel::first(candidates.len(), fails) else { break };
                (tried, best) = (tried + index, found);
            }
        }
        if best.0.steps == before {
            return best;
        }
    }
}

/// Without the first steps, or without one or two.
fn shorter(_: &Plan, steps: &History) -> Vec<History> {
    let without = |from: usize, count: usize| [&steps[..from], &steps[from + count..]].concat();
    let tails = (1..steps.len())
        .rev()
        .filter(|from| matches!(steps[from - 1], Step::Settle))
        .map(|from| without(0, from));
    let gaps = [2, 1]
        .into_iter()
        .flat_map(|count| (count..=steps.len()).rev().map(move |end| without(end - count, count)));
    tails.chain(gaps).filter(|steps| !steps.is_empty()).collect()
}

/// With one step replaced by a plainer one.
fn plainer(_: &Plan, steps: &History) -> Vec<History> {
    let with = |index: usize, step| [&steps[..index], &[step], &steps[index + 1..]].concat();
    let mut found = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        found.extend(plainer_steps(step).into_iter().map(|step| with(index, step)));
        // A change in the middle of a pass may do as well after the step that starts the pass.
        if let (Step::BeforeCall(_, change), true) = (step, index + 1 < steps.len()) {
            let mut later = with(index, (**change).clone());
            later.swap(index, index + 1);
            found.push(later);
        }
    }
    found
}

fn plainer_steps(step: &Step) -> Vec<Step> {
    use Step::*;
    let mut plainer = match step {
        AtOnce(change) | BeforeCall(_, change) => vec![(**change).clone()],
        Delete(Cascade::Foreground | Cascade::Orphan) => vec![Delete(Cascade::Background)],
        Replace(target) => vec![Remove(target.clone())],
        Wait(_) => vec![Settle],
        _ => Vec::new(),
    };
    let mut lower = step.clone();
    let present = lower.count_mut().map_or(0, |count| count.get());
    for count in (1..present).filter_map(NonZeroUsize::new) {
        lower.count_mut().into_iter().for_each(|own| *own = count);
        plainer.push(lower.clone());
    }
    plainer
}

/// Without one field: in every spec, or in one.
fn smaller_specs(plan: &Plan, steps: &History) -> Vec<History> {
    let specs: Vec<Option<Value>> =
        steps.iter().map(|step| step.clone().spec_mut().map(Value::take)).collect();
    let own = || {
        specs
            .iter()
            .enumerate()
            .flat_map(|(index, spec)| spec.iter().flat_map(pointers).map(move |it| (index, it)))
    };
    let mut shared: Vec<_> = own().map(|(_, pointer)| pointer).collect();
    shared.sort();
    shared.dedup();
    let removals =
        shared.into_iter().map(|pointer| (None, pointer)).chain(own().map(|(index, it)| (Some(index), it)));
    let mut found = Vec::new();
    for (only, pointer) in removals {
        let mut smaller = steps.clone();
        let chosen =
            smaller.iter_mut().enumerate().filter(|(index, _)| only.is_none_or(|only| only == *index));
        let all_decode = chosen.filter_map(|(_, step)| step.spec_mut()).all(|spec| {
            remove(spec, &pointer);
            (plan.decodes)(&plan.owner(spec))
        });
        if all_decode && !found.contains(&smaller) {
            found.push(smaller);
        }
    }
    found
}

/// Without one step, and with a counted fault aimed anew or set a step earlier: it would otherwise strike another call.
fn reaimed(_: &Plan, steps: &History) -> Vec<History> {
    let mut found = Vec::new();
    for dropped in 0..steps.len() {
        let rest = [&steps[..dropped], &steps[dropped + 1..]].concat();
        for index in (0..rest.len()).filter(|index| rest[*index].clone().count_mut().is_some()) {
            for count in (1..=4).filter_map(NonZeroUsize::new) {
                let mut aimed = rest.clone();
                aimed[index].count_mut().into_iter().for_each(|own| *own = count);
                found.push(aimed);
            }
            let mut earlier = rest.clone();
            earlier.swap(index.saturating_sub(1), index);
            found.push(earlier);
        }
    }
    found
}
