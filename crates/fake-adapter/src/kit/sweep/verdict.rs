//! Which runs to play, and what their ends mean.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{Coverage, Finding, Findings, Sweep, baseline::Baseline, mishap::Mishap, trial::Trial};
use crate::kit::{
    convergence::{ROUNDS, UNSTABLE},
    parallel,
    state::ANOTHER_STATE,
};

/// Plays a run for each mishap, and gives those that go wrong, in order.
type Player<'a> = &'a dyn Fn(&[Mishap], &Baseline) -> Vec<Finding>;

pub(super) fn on_this_thread(sweep: &Sweep<'_>) -> Result<Coverage, Findings> {
    reach(sweep, &|mishaps, baseline| {
        mishaps.iter().filter_map(|mishap| Trial::play(sweep, mishap, Some(baseline)).err()).collect()
    })
}

pub(super) fn on_all_cores<'a>(make: &(impl Fn() -> Sweep<'a> + Sync)) -> Result<Coverage, Findings> {
    reach(&make(), &|mishaps, baseline| {
        let next = AtomicUsize::new(0);
        let shares = parallel::on_each_core(mishaps.len(), || {
            let (sweep, indices) = (make(), std::iter::repeat_with(|| next.fetch_add(1, Relaxed)));
            let play = |index| Some((index, Trial::play(&sweep, &mishaps[index], Some(baseline)).err()?));
            Vec::from_iter(indices.take_while(|index| *index < mishaps.len()).filter_map(play))
        });
        BTreeMap::<usize, _>::from_iter(shares.into_iter().flatten()).into_values().collect()
    })
}

fn reach(sweep: &Sweep<'_>, play: Player<'_>) -> Result<Coverage, Findings> {
    let (baseline, mishaps) = survey(sweep).map_err(Findings::before_any_fault)?;
    let findings = play(&mishaps, &baseline);
    // A fault is to blame only if clean runs agree with each other. Passing runs count towards showing that.
    let is_in_doubt = findings.iter().any(|finding| finding.problem.starts_with(ANOTHER_STATE));
    let repeats = if is_in_doubt { ROUNDS } else { ROUNDS.saturating_sub(mishaps.len()) };
    if let Some(finding) = play(&vec![Mishap::None; repeats], &baseline).into_iter().next() {
        return Err(Findings::before_any_fault(without_a_fault(finding)));
    }
    if findings.is_empty() {
        Ok(Coverage::new(&mishaps))
    } else {
        Err(Findings { findings, faults: mishaps.len() })
    }
}

/// Plays the runs without a fault, and learns from them what to expect and where faults can strike.
fn survey(sweep: &Sweep<'_>) -> Result<(Baseline, Vec<Mishap>), Finding> {
    let clean = Trial::play(sweep, &Mishap::None, None)?;
    let other_seed = Trial::play(sweep, &Mishap::OtherSeed, None)?;
    let baseline = Baseline::new(&clean.landings, &other_seed.landings);
    Trial::play(sweep, &Mishap::Probes, Some(&baseline)).map_err(without_a_fault)?;
    for (stage, landing) in other_seed.landings.iter().enumerate() {
        baseline
            .judge(stage, landing)
            .map_err(|problem| without_a_fault(other_seed.finding(stage, problem)))?;
    }

    let (mut mishaps, last) = (Mishap::all(&clean.calls(), &clean.standing_kinds()), sweep.stages.len() - 1);
    let Some(count) = mishaps.iter().filter_map(Mishap::write).max() else {
        return Err(clean.finding(last, "the operator writes nothing, so there is nothing to sweep".into()));
    };
    if let Some(only) = &sweep.only {
        mishaps.retain(|mishap| mishap.to_string() == *only);
        if mishaps.is_empty() && *only != Mishap::None.to_string() {
            let problem = format!("{only:?} is not a fault of this scenario, which has {count} writes");
            return Err(clean.finding(last, problem));
        }
    }
    Ok((baseline, mishaps))
}

fn without_a_fault(mut finding: Finding) -> Finding {
    if finding.problem.starts_with(ANOTHER_STATE) {
        finding.problem = format!("{UNSTABLE}, for when the clean run is repeated {}", finding.problem);
    }
    finding
}
