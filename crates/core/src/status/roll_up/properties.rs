use proptest::{collection::vec, option, prelude::*};

use super::*;
use crate::testing::seeded;

const NAMES: [&str; 4] = ["A", "B", "C", "D"];

/// For each name: nothing said, removed, or a verdict.
type Pass = Vec<Option<Option<Verdict>>>;

fn passes() -> impl Strategy<Value = Pass> {
    let verdicts =
        vec![Verdict::yes("Fine"), Verdict::no("Broken"), Verdict::no(Verdict::WAITING), pending()];
    let verdict = prop_oneof![2 => Just(Verdict::yes("Fine")), 1 => prop::sample::select(verdicts)];
    vec(option::weighted(0.8, option::weighted(0.9, verdict)), NAMES.len())
}

fn rules(advisory: &[bool]) -> ConditionRules {
    let advisory = NAMES.into_iter().zip(advisory).filter(|(_, is)| **is).map(|(name, _)| name.into());
    ConditionRules {
        declared: NAMES.map(String::from).into(),
        advisory: advisory.collect(),
        ..Default::default()
    }
}

fn run(rules: &ConditionRules, before: &[Condition], pass: &Pass, second: i64) -> Vec<Condition> {
    let reports = NAMES.into_iter().zip(pass).filter_map(|(name, said)| Some((name.into(), said.clone()?)));
    let (mut list, now) = (before.to_vec(), Timestamp::from_second(second).unwrap());
    rules.initialise(&mut list, now);
    rules.settle(before, &mut list, &reports.collect(), Ending::Ran(None), Some(1), now);
    list
}

fn foreign() -> Condition {
    let (type_, status, reason) = ("Theirs".into(), "False".into(), "Broken".into());
    let last_transition_time = Time(Timestamp::UNIX_EPOCH);
    Condition {
        type_,
        status,
        reason,
        message: String::new(),
        observed_generation: None,
        last_transition_time,
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn ready_is_the_worst_of_the_conditions_that_count(history in vec(passes(), 1..4), advisory in vec(prop::bool::weighted(0.2), 4)) {
        let rules = rules(&advisory);
        let list = history.iter().fold(vec![foreign()], |list, pass| run(&rules, &list, pass, 1));
        let counts = |it: &&Condition| rules.declared.contains(&it.type_) && !rules.advisory.contains(&it.type_);
        let has = |reason: &&str| list.iter().filter(counts).any(|condition| condition.reason == *reason);
        let worst = ["Broken", Verdict::WAITING, "Pending"].into_iter().find(has).unwrap_or("Ready");
        prop_assert_eq!(&find(&list, "Ready").unwrap().reason, worst);
        prop_assert_eq!(find(&list, "Theirs"), Some(&foreign()));
    }

    #[test]
    fn a_pass_that_says_the_same_changes_nothing_and_a_time_moves_only_with_its_status(first in passes(), second in passes()) {
        let rules = rules(&[]);
        let before = run(&rules, &[], &first, 1);
        prop_assert_eq!(&run(&rules, &before, &first, 2), &before);
        for condition in run(&rules, &before, &second, 2) {
            let is_same = find(&before, &condition.type_).is_some_and(|old| old.status == condition.status);
            prop_assert_eq!(condition.last_transition_time.0.as_second(), if is_same { 1 } else { 2 });
        }
    }
}
