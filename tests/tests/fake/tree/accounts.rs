//! Children under `with_config`. The App's value names the ServiceAccount.

use kelson_tests::bundles::{grant, object, rules};

use super::rig::*;

/// `one` and `two` may manage ConfigMaps, through a `Role` or a `ClusterRole`.
fn with_accounts(role: &str) -> Rig {
    let rig = Rig::new();
    for name in ["one", "two"] {
        rig.apply_json(object("v1/ServiceAccount", name));
        grant(role, ("default", name), rules(&["configmaps"]))
            .into_iter()
            .for_each(|rbac| _ = rig.apply_json(rbac));
    }
    rig
}

fn as_account(step: impl Step<App>) -> Controller<App> {
    controller(
        with_config(|_, app: &App| Ok(Account::service_account(&app.spec.value)), step)
            .allow_service_accounts(),
    )
}

#[test]
fn a_held_child_survives_a_change_of_account_and_stays_inventoried() {
    fn desired(app: &App) -> Desired<ConfigMap> {
        if app.spec.on { Desired::hold("not now") } else { Desired::Object(map("x")) }
    }
    let child = Child::new("map", |_, app: &App| Ok(desired(app))).unowned();
    let set = ChildSet::new("map", |_, app: &App| Ok([("id", desired(app))])).unowned();
    for operator in [as_account(child), as_account(set)] {
        let rig = with_accounts("Role");
        rig.start(operator);
        let before = rig.maps();
        rig.change(|spec| (spec.value, spec.on) = ("two".into(), true));
        assert_eq!((before.len(), rig.maps()), (1, before.clone()));
        assert_eq!(rig.condition("Ready"), "False Waiting: not now");
        rig.remove();
        assert!(rig.maps().is_empty() && rig.get::<App>("a").is_none());
    }
}

#[test]
fn the_child_of_an_erased_record_is_looked_for_as_widely_as_the_account_may() {
    for (role, namespace) in [("Role", "default"), ("ClusterRole", "other")] {
        let rig = with_accounts(role);
        let child = move || Child::new("map", move |_, _: &App| Ok(map_in(namespace, "m"))).unowned();
        let operator = rig.run(move || as_account(child()));
        rig.settle();
        assert_eq!(rig.maps(), ["m"]);
        operator.crash();
        rig.annotate("inventory.kelson.dev/app", None);
        rig.remove();
        operator.restart();
        rig.settle();
        assert!(rig.maps().is_empty() && rig.get::<App>("a").is_none(), "{role}");
    }
}

#[test]
fn a_set_keeps_its_values_through_a_change_of_account() {
    let rig = with_accounts("Role");
    rig.start(as_account(super::child_set::passwords().unowned()));
    let before = rig.value_of("a-part-x");
    rig.change(|spec| spec.value = "two".into());
    assert_eq!((rig.value_of("a-part-x"), rig.condition("Ready")), (before, "True Ready".into()));
}
