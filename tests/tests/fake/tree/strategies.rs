use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use kelson::port::ApiError;

use super::rig::*;

/// Its image is the owner's value, and its selector follows `on`.
fn deployment(_: &Context, app: &App) -> Result<Deployment> {
    let labels = json!({"on": app.spec.on.to_string()});
    let container = json!({
        "name": "main", "image": app.spec.value, "env": [{"name": "EMPTY", "value": ""}],
        "resources": {"limits": {"cpu": "1000m"}}, "ports": [{"containerPort": 80}],
    });
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    Ok(serde_json::from_value(json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}))?)
}

fn web(merges: bool) -> Child<App, Deployment> {
    let child = Child::new("web", deployment);
    if merges { child.merge(|live, desired| live.spec.clone_from(&desired.spec)) } else { child }
}

fn images(rig: &Rig) -> Vec<String> {
    let pod = rig.get::<Deployment>("a-web").unwrap().spec.template.spec.unwrap();
    pod.containers.into_iter().filter_map(|container| container.image).collect()
}

fn ten_passes(rig: &Rig) -> Vec<Call> {
    rig.take_calls();
    (0..10).for_each(|_| rig.poke());
    rig.take_calls()
}

#[test]
fn a_normalised_and_defaulted_deployment_costs_no_request_also_after_a_restart() {
    let rig = Rig::running(web(false));
    assert_eq!(ten_passes(&rig).len(), 0);
    rig.start(controller(web(false)));
    assert_eq!(rig.writes(), NOTHING);
}

#[test]
fn a_merged_child_writes_at_most_once_after_a_restart() {
    let rig = Rig::running(web(true));
    assert_eq!(ten_passes(&rig).len(), 0);
    rig.start(controller(web(true)));
    assert_eq!((rig.writes(), ten_passes(&rig).len()), (vec!["update Deployment a-web".into()], 0));
}

#[test]
fn a_container_that_a_webhook_adds_stays_and_causes_no_repeated_write() {
    for merges in [false, true] {
        let rig = Rig::new();
        let inject = Fault::mutate(|object| {
            let containers = object["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
            if containers.len() == 1 {
                containers.push(json!({"name": "proxy", "image": "proxy"}));
            }
        });
        let webhook = rig.inject(Match::writes().of::<Deployment>(), inject);
        rig.start(controller(web(merges)));
        rig.change(|spec| spec.value = "two".into());
        assert_eq!(ten_passes(&rig).len(), 0);
        assert_eq!(images(&rig), ["two", "proxy"]);
        assert_eq!((webhook.hits(), rig.condition("Ready")), (2, "True Ready".into()));
    }
}

#[test]
fn what_the_server_changed_is_forgotten_after_an_idle_hour() {
    let rig = Rig::running(web(true));
    rig.writes();
    rig.advance(minutes(61));
    rig.poke();
    assert_eq!(rig.writes(), ["update Deployment a-web"]);
}

#[test]
fn the_users_equality_decides_whether_to_update() {
    let rig = Rig::running(map_child(true).equal(|live, merged| {
        json!(live.data).to_string().eq_ignore_ascii_case(&json!(merged.data).to_string())
    }));
    for (wanted, stored) in [("ONE", "one"), ("two", "two")] {
        rig.change(|spec| spec.value = wanted.into());
        assert_eq!(rig.value_of("a-map").unwrap(), stored);
    }
}

#[test]
fn an_apply_removes_what_leaves_desired_and_keeps_what_others_added() {
    let rig = Rig::running(Child::new("map", |_, app: &App| {
        Ok(ConfigMap { data: Some([(app.spec.value.clone(), String::new())].into()), ..Default::default() })
    }));
    rig.edit("a-map", |map: &mut ConfigMap| {
        map.data.as_mut().unwrap().extend([("theirs".into(), "1".into())])
    });
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(json!(rig.map("a-map").data), json!({"theirs": "1", "two": ""}));
}

#[test]
fn an_immutable_field_is_named_harmonized_or_recreated_as_the_step_says() {
    let after_the_change = |child| {
        let rig = Rig::running(child);
        let uid = || rig.get::<Deployment>("a-web").unwrap().uid();
        let before = uid();
        rig.change(|spec| (spec.value, spec.on) = ("two".into(), true));
        let state = (images(&rig).remove(0), uid() == before, rig.status().conditions.remove(0));
        assert!(state.2.status == "False" || ten_passes(&rig).is_empty());
        state
    };
    let (image, same, ready) = after_the_change(web(false));
    assert_eq!((&*image, same, &*ready.reason), ("one", true, "Immutable"));
    assert!(ready.message.starts_with("web: cannot change spec.selector of Deployment default/a-web"));

    let (image, same, ready) = after_the_change(web(false).harmonize(|live, desired| {
        desired.spec.selector.clone_from(&live.spec.selector);
        desired.spec.template.metadata.clone_from(&live.spec.template.metadata);
    }));
    assert_eq!((&*image, same, &*ready.reason), ("two", true, "Ready"));

    let (image, same, ready) = after_the_change(web(false).recreate(Propagation::Background));
    assert_eq!((&*image, same, &*ready.reason), ("two", false, "Ready"));
}

fn secret() -> Child<App, Secret> {
    Child::new("secret", |_, app: &App| {
        let string_data = Some([("password".into(), format!("hunter-{}", app.spec.value))].into());
        Ok(Secret { string_data, ..Default::default() })
    })
}

#[test]
fn a_secret_is_compared_by_its_data_and_its_metadata_does_not_depend_on_it() {
    let rig = Rig::running(secret());
    let stored = || rig.get::<Secret>("a-secret").unwrap();
    let annotations = stored().metadata.annotations;
    assert_eq!(ten_passes(&rig).len(), 0);
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(stored().data.unwrap()["password"].0, b"hunter-two");
    assert_eq!(stored().metadata.annotations, annotations);
}

#[test]
fn a_secret_value_that_the_server_quotes_reaches_no_event_or_condition() {
    let rig = Rig::new();
    let refusal = ApiError::new(Reason::Invalid, "hunter-one (aHVudGVyLW9uZQ==) is too weak");
    rig.inject(Match::writes().of::<Secret>(), refusal);
    rig.start(controller(secret().condition("SecretReady")));
    let shown = json!([rig.status(), rig.notes()]).to_string();
    assert_eq!(shown.matches("(secret) ((secret)) is too weak").count(), 3, "{shown}");
    assert!(!shown.contains("hunter") && !shown.contains("aHVu"), "{shown}");
}
