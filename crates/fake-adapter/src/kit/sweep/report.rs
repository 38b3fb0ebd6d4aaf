//! What a sweep tells its user.

use std::fmt;

use kelson::port::Reason;

use super::mishap::Mishap;
use crate::{
    Call, Effect, Verb,
    kit::{diff::indented, operator::writes},
};

/// How many findings are shown in full, and how many lines of each one's trace.
const DETAILED: usize = 2;
const TRACE_LINES: usize = 48;

/// What a [`Sweep`](super::Sweep) that found nothing has tried.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Coverage {
    faults: Vec<String>,
}

impl Coverage {
    pub(super) fn new(mishaps: &[Mishap]) -> Self {
        Self { faults: mishaps.iter().map(Mishap::to_string).collect() }
    }

    /// The fault of each run, such as `crash after write 3`.
    pub fn faults(&self) -> &[String] {
        &self.faults
    }
}

/// One run that went wrong.
#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    fault: Box<str>,
    /// The call that the fault struck, with its line of the trace.
    victim: Option<(usize, String)>,
    stage: Box<str>,
    pub(super) problem: String,
    trace: Vec<String>,
}

impl Finding {
    pub(super) fn new(
        mishap: &Mishap,
        stage: &str,
        problem: String,
        calls: &[Call],
        notes: &[(usize, String)],
    ) -> Self {
        let (mut trace, mut victim, mut count, counted) = (Vec::new(), None, 0, writes());
        for index in 0..=calls.len() {
            trace.extend(notes.iter().filter(|(at, _)| *at == index).map(|(_, note)| format!("-- {note}")));
            let Some(call) = calls.get(index) else { break };
            let time = call.time().as_secs_f64();
            if counted.fits(call) {
                count += 1;
                let mut line = format!("{time:>8.3}s {count:>3}  {call}{}", effect(call));
                if mishap.write() == Some(count) {
                    victim =
                        Some((trace.len(), call.request().map(|it| format!("{it:?}")).unwrap_or_default()));
                    line += &format!("  <== {mishap}");
                }
                trace.push(line);
            } else if matches!(mishap, Mishap::FailedRead(_))
                && call.error().is_some_and(|it| it.reason() == Reason::Internal)
            {
                victim = Some((trace.len(), call.to_string()));
                trace.push(format!("{time:>8.3}s      {call}  <== {mishap}"));
            } else if call.verb() == Verb::Get && call.kind().is_none_or(|kind| kind.name() != "Lease") {
                trace.push(format!("{time:>8.3}s      {call}"));
            }
        }
        Self { fault: mishap.to_string().into(), victim, stage: stage.into(), problem, trace }
    }

    /// The run's fault, such as `crash after write 3`, which [`Sweep::only`](super::Sweep::only) takes.
    pub fn fault(&self) -> &str {
        &self.fault
    }

    /// The name of the stage after which it went wrong.
    pub fn stage(&self) -> &str {
        &self.stage
    }

    /// What went wrong.
    pub fn problem(&self) -> &str {
        &self.problem
    }

    /// The stages, the fault, and the operator's writes and uncached reads, one line each.
    pub fn trace(&self) -> &[String] {
        &self.trace
    }

    fn heading(&self) -> String {
        let victim = self.victim.as_ref().map(|(_, write)| format!(" ({write})")).unwrap_or_default();
        format!("{}{victim}, after stage {:?}", self.fault, self.stage)
    }
}

/// What a write did, as the end of its line in a trace.
pub(in crate::kit) fn effect(call: &Call) -> &'static str {
    match call.effect() {
        Effect::Created => ": created",
        Effect::Deleted => ": gone",
        Effect::None if call.error().is_none() => ": no change",
        _ => "",
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}\n  trace:", self.heading(), indented(&self.problem))?;
        let tail = self.trace.len().saturating_sub(TRACE_LINES);
        let from =
            self.victim.as_ref().map_or(tail, |(line, _)| tail.min(line.saturating_sub(TRACE_LINES / 4)));
        let to = self.trace.len().min(from + TRACE_LINES);
        let gap = |lines: usize| (lines > 0).then(|| format!("({lines} more lines)"));
        let lines = gap(from)
            .into_iter()
            .chain(self.trace[from..to].iter().cloned())
            .chain(gap(self.trace.len() - to));
        lines.into_iter().try_for_each(|line| write!(f, "\n    {line}"))?;
        write!(f, "\n  to replay it, add .only({:?}) to the sweep", self.fault)
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The runs of a [`Sweep`](super::Sweep) that went wrong, at least one. If a clean run does, it is the only one.
#[derive(Clone, PartialEq, Eq)]
pub struct Findings {
    pub(super) findings: Vec<Finding>,
    /// How many runs had a fault.
    pub(super) faults: usize,
}

impl Findings {
    /// Each of them, in the order of the runs.
    pub fn all(&self) -> &[Finding] {
        &self.findings
    }

    pub(super) fn before_any_fault(finding: Finding) -> Self {
        Self { findings: vec![finding], faults: 0 }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.faults {
            0 => f.write_str("the sweep fails before any fault")?,
            faults => write!(f, "the sweep fails under {} of {faults} faults", self.findings.len())?,
        }
        let (detailed, others) = self.findings.split_at(self.findings.len().min(DETAILED));
        detailed.iter().try_for_each(|finding| write!(f, "\n\n{finding}"))?;
        f.write_str(if others.is_empty() { "" } else { "\n\nand also:" })?;
        others.iter().try_for_each(|finding| {
            write!(f, "\n  {}: {}", finding.heading(), finding.problem.lines().next().unwrap_or_default())
        })
    }
}

impl fmt::Debug for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Findings {}
