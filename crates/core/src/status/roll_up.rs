//! From what the steps of a pass reported to the owner's list of conditions.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::Verdict;
use crate::object::is_qualified_name;

/// What one pass said of each condition; `None` removes it.
pub(crate) type Reports = IndexMap<String, Option<Verdict>>;

/// How a pass ended, as far as the roll-up cares.
pub(crate) enum Ending {
    /// The conditions decide. The text is what the pass waits for, if no condition says so.
    Ran(Option<String>),
    /// The pass itself decides: it failed, or the owner is going.
    Decided(Verdict),
    /// Nothing new is known.
    Unchanged,
}

/// A controller's conditions, by the names that its steps use.
#[derive(Default)]
pub(crate) struct ConditionRules {
    pub(crate) declared: IndexSet<String>,
    pub(crate) renamed: BTreeMap<String, String>,
    pub(crate) omitted: BTreeSet<String>,
    pub(crate) advisory: BTreeSet<String>,
}

impl ConditionRules {
    pub(crate) const READY: &str = "Ready";

    /// The name under which a condition is stored.
    pub(crate) fn stored<'a>(&'a self, name: &'a str) -> &'a str {
        self.renamed.get(name).map_or(name, String::as_str)
    }

    /// The conditions that are renamed, omitted or advisory.
    pub(crate) fn adjusted(&self) -> BTreeSet<&str> {
        self.renamed.keys().chain(&self.omitted).chain(&self.advisory).map(String::as_str).collect()
    }

    /// The new names that cannot be stored, or that two conditions would share.
    pub(crate) fn faults(&self) -> Vec<String> {
        let names =
            || self.declared.iter().chain(self.renamed.keys()).map(String::as_str).chain([Self::READY]);
        let fault = |(name, stored): (&String, &String)| {
            let why = match names().find(|other| other != name && self.stored(other) == stored) {
                Some(other) => format!("{other} is stored under that type"),
                None if is_qualified_name(stored) => return None,
                None => "that cannot be the type of a condition".into(),
            };
            Some(format!("rename_condition({name:?}, {stored:?}): {why}"))
        };
        self.renamed.iter().filter_map(fault).collect()
    }

    /// Adds the declared conditions that are missing, as Unknown.
    pub(crate) fn initialise(&self, list: &mut Vec<Condition>, now: Timestamp) {
        for name in [Self::READY].into_iter().chain(self.declared.iter().map(String::as_str)) {
            if find(list, self.stored(name)).is_none() {
                self.put(list, name, Some(&pending()), None, now);
            }
        }
    }

    /// Writes `reports` and the roll-up into `list`, and keeps the times of `before` where a status is the same.
    pub(crate) fn settle(
        &self,
        before: &[Condition],
        list: &mut Vec<Condition>,
        reports: &Reports,
        ending: Ending,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        for (name, verdict) in reports {
            self.put(list, name, verdict.as_ref(), generation, now);
        }
        let ready = match ending {
            Ending::Ran(waiting) => Some(self.roll_up(list, reports, waiting)),
            Ending::Decided(verdict) => Some(verdict),
            Ending::Unchanged => None,
        };
        if let Some(ready) = ready {
            self.put(list, Self::READY, Some(&ready), generation, now);
        }
        for condition in list {
            condition.last_transition_time = match find(before, &condition.type_) {
                Some(old) if old.status == condition.status => old.last_transition_time.clone(),
                _ => whole_seconds(now),
            };
        }
    }

    fn roll_up(&self, list: &[Condition], reports: &Reports, waiting: Option<String>) -> Verdict {
        let names = self.declared.iter().chain(reports.keys().filter(|name| !self.declared.contains(*name)));
        let verdicts = names.filter(|name| !self.advisory.contains(*name)).filter_map(|name| {
            let earlier = || Some(find(list, self.stored(name)).map_or_else(pending, verdict_of));
            reports.get(name).cloned().unwrap_or_else(earlier)
        });
        let rank = |verdict: &Verdict| match (verdict.status, verdict.reason == Verdict::WAITING) {
            ("False", false) => 0,
            ("False", true) => 1,
            _ => 2,
        };
        let waiting = waiting.map(|why| Verdict::no(Verdict::WAITING).because(why));
        let worst = verdicts.chain(waiting).filter(|verdict| verdict.status != "True").min_by_key(rank);
        worst.unwrap_or_else(|| Verdict::yes("Ready"))
    }

    fn put(
        &self,
        list: &mut Vec<Condition>,
        name: &str,
        verdict: Option<&Verdict>,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        let stored = self.stored(name);
        let Some(verdict) = verdict.filter(|_| !self.omitted.contains(name)) else {
            return list.retain(|condition| condition.type_ != stored);
        };
        let condition = Condition {
            type_: stored.into(),
            status: verdict.status.into(),
            reason: verdict.reason.clone(),
            message: verdict.message.clone(),
            observed_generation: generation,
            last_transition_time: whole_seconds(now),
        };
        match list.iter_mut().find(|condition| condition.type_ == stored) {
            Some(existing) => *existing = condition,
            None => list.push(condition),
        }
    }
}

fn pending() -> Verdict {
    Verdict::unknown("Pending")
}

fn find<'a>(list: &'a [Condition], name: &str) -> Option<&'a Condition> {
    list.iter().find(|condition| condition.type_ == name)
}

fn verdict_of(condition: &Condition) -> Verdict {
    let status =
        ["True", "False"].into_iter().find(|status| *status == condition.status).unwrap_or("Unknown");
    Verdict { status, reason: condition.reason.clone(), message: condition.message.clone() }
}

fn whole_seconds(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::Readiness;

    fn pass(
        rules: &ConditionRules,
        before: &[Condition],
        reports: &[(&str, Verdict)],
        millis: i64,
    ) -> Vec<Condition> {
        let (mut list, now) = (before.to_vec(), Timestamp::from_millisecond(millis).unwrap());
        let reports =
            reports.iter().map(|(name, verdict)| (name.to_string(), Some(verdict.clone()))).collect();
        rules.initialise(&mut list, now);
        rules.settle(before, &mut list, &reports, Ending::Ran(None), Some(1), now);
        list
    }

    fn summary(list: &[Condition]) -> Vec<String> {
        list.iter().map(|c| format!("{} {} {}", c.type_, c.status, c.reason)).collect()
    }

    fn declaring(names: &[&str]) -> ConditionRules {
        ConditionRules {
            declared: names.iter().map(|name| name.to_string()).collect(),
            ..ConditionRules::default()
        }
    }

    #[test]
    fn failed_outranks_waiting_which_outranks_unknown() {
        let rules = declaring(&["A", "B", "C"]);
        let (waiting, failed) = (("B", Readiness::waiting("").into()), ("C", Verdict::no("Broken")));
        assert_eq!(summary(&pass(&rules, &[], &[], 0))[0], "Ready Unknown Pending");
        assert_eq!(summary(&pass(&rules, &[], std::slice::from_ref(&waiting), 0))[0], "Ready False Waiting");
        assert_eq!(summary(&pass(&rules, &[], &[waiting, failed], 0))[0], "Ready False Broken");
    }

    #[test]
    fn the_time_is_whole_and_moves_only_with_the_status() {
        let rules = declaring(&["A"]);
        let first = pass(&rules, &[], &[("A", Verdict::no("One"))], 1500);
        let second = pass(&rules, &first, &[("A", Verdict::no("Two"))], 5500);
        let third = pass(&rules, &second, &[("A", Verdict::yes("Done"))], 9500);
        let times = [first, second, third].map(|list| list[1].last_transition_time.0.as_millisecond());
        assert_eq!(times, [1000, 1000, 9000]);
    }

    #[test]
    fn conditions_can_be_renamed_omitted_and_advisory() {
        let mut rules = declaring(&["Hidden", "Advice"]);
        rules.renamed.insert("Ready".into(), "Available".into());
        rules.omitted.insert("Hidden".into());
        rules.advisory.insert("Advice".into());
        let list = pass(&rules, &[], &[("Advice", Verdict::no("Old")), ("Hidden", Verdict::yes("Fine"))], 0);
        assert_eq!(summary(&list), ["Available True Ready", "Advice False Old"]);
        let list = pass(&rules, &list, &[("Hidden", Verdict::no("Down"))], 0);
        assert_eq!(summary(&list)[0], "Available False Down");
    }
}
