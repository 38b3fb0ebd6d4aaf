//! Follows one cluster, and prints what happens in it.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    time::Duration,
};

use kelson::object::Identity;
use kelson_fake::{Cluster, Journal, Running};

use super::telling::tell;

pub(super) struct Narrator<'a> {
    out: &'a mut dyn Write,
    cluster: &'a Cluster,
    operator: &'a Running,
    journal: Journal,
    /// The kinds that are watched as an owner's account.
    watched: BTreeSet<String>,
}

impl<'a> Narrator<'a> {
    pub(super) fn begin(
        out: &'a mut dyn Write,
        cluster: &'a Cluster,
        operator: &'a Running,
        title: &str,
    ) -> io::Result<Self> {
        writeln!(out, "\n== {title}")?;
        Ok(Self { out, cluster, operator, journal: cluster.journal(), watched: BTreeSet::new() })
    }

    /// Does something as the user, and tells what follows until the cluster is quiet.
    pub(super) fn scene<T>(&mut self, what: &str, action: impl FnOnce() -> T) -> io::Result<()> {
        self.say(self.cluster.elapsed(), &format!("> {what}"))?;
        self.operator.clear();
        action();
        self.cluster.settle();
        let transitions = self.journal.take();
        for transition in &transitions {
            tell(transition).iter().try_for_each(|line| self.say(transition.time(), &format!("  {line}")))?;
        }
        let now = transitions.last().map_or(self.cluster.elapsed(), |last| last.time());
        if transitions.is_empty() {
            let (passes, writes) = (self.operator.passes().len(), self.operator.writes().len());
            self.say(now, &format!("  nothing changes (passes: {passes}, writes: {writes})"))?;
        }
        self.tell_watches(now)
    }

    fn tell_watches(&mut self, now: Duration) -> io::Result<()> {
        let watches =
            self.operator.watches().into_iter().filter(|watch| *watch.key.identity() != Identity::Operator);
        let watched: BTreeSet<_> = watches.map(|watch| watch.key.kind().name().to_owned()).collect();
        if watched == std::mem::replace(&mut self.watched, watched.clone()) {
            return Ok(());
        }
        let kinds = if watched.is_empty() { "nothing".into() } else { Vec::from_iter(watched).join(", ") };
        self.say(now, &format!("  now watching for it: {kinds}"))
    }

    fn say(&mut self, time: Duration, line: &str) -> io::Result<()> {
        writeln!(self.out, "{:>3}s {line}", time.as_secs())
    }
}
