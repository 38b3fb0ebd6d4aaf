//! Which runs to play, and what their ends mean.

use super::{Coverage, Finding, Findings, Sweep, baseline::Baseline, mishap::Mishap, trial::Trial};
use crate::kit::{
    convergence::{ROUNDS, UNSTABLE},
    state::ANOTHER_STATE,
};

pub(super) fn reach(sweep: &Sweep<'_>) -> Result<Coverage, Findings> {
    let (baseline, mishaps) = survey(sweep).map_err(Findings::before_any_fault)?;
    let play = |mishap| Trial::play(sweep, mishap, Some(&baseline)).err();
    let findings: Vec<_> = mishaps.iter().filter_map(play).collect();
    // A fault is to blame only if clean runs agree with each other. Passing runs count towards showing that.
    let is_in_doubt = findings.iter().any(|finding| finding.problem.starts_with(ANOTHER_STATE));
    let repeats = if is_in_doubt { ROUNDS } else { ROUNDS.saturating_sub(mishaps.len()) };
    if let Some(finding) = (0..repeats).find_map(|_| play(&Mishap::None)) {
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

    let (mut mishaps, last) = (Mishap::all(&clean.calls()), sweep.stages.len() - 1);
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
