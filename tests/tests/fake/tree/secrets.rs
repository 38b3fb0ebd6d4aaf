//! Secret values in what the server says of a write.

use k8s_openapi::api::{batch::v1::Job, core::v1::Secret};
use kelson::port::ApiError;

use super::rig::*;

async fn job(view: &View, app: &App) -> Result<Job> {
    let password = view.get::<Secret>("theirs").await?.unwrap().data.unwrap().remove("password").unwrap();
    let env = json!([{"name": "PASSWORD", "value": String::from_utf8(password.0)?}]);
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": app.spec.value, "env": env}]});
    Ok(serde_json::from_value(json!({"metadata": {}, "spec": {"template": {"spec": pod}}}))?)
}

#[test]
fn a_copied_value_is_masked_when_the_server_quotes_it() {
    for password in ["hunter2", "hunter2\"\n"] {
        let rig = Rig::new();
        rig.apply_json(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs"}, "stringData": {"password": password},
        }));
        rig.start(controller(Child::new_async("job", job)));
        rig.change(|spec| spec.value = "two".into());
        let shown = format!("{} {:?}", rig.condition("Ready"), rig.notes());
        assert!(shown.starts_with("False Immutable") && shown.contains("(secret)"), "{shown}");
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_masked_error_keeps_the_delay_that_the_server_asked_for() {
    let rig = Rig::new();
    let busy = ApiError::new(Reason::Unavailable, "busy").with_retry_after(seconds(7));
    rig.inject(Match::writes().of::<Secret>(), busy);
    rig.start(controller(step("write", async |cx, _: &mut App| {
        let secret: Secret = serde_json::from_value(json!({"metadata": {"name": "s"}}))?;
        let error = cx.create(&secret).await.unwrap_err();
        log(cx, format!("{:?}", error.downcast_ref::<ApiError>().unwrap().retry_after()));
        Ok(())
    })));
    rig.advance(minutes(2));
    assert_eq!(rig.lines()[0], "Some(7s)");
}

#[test]
fn the_secrets_that_an_owner_manages_or_tracks_are_masked_even_trimmed_and_no_others() {
    let rig = Rig::new();
    let secret = |name: &str| {
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": {"role": name}},
            "stringData": {"password": format!("pw-{name}\n")},
        })
    };
    ["named", "listed", "other"].into_iter().for_each(|name| _ = rig.apply_json(secret(name)));
    let refusal = ApiError::new(Reason::Invalid, "pw-own pw-named pw-listed pw-other");
    rig.inject(Match::writes().of::<ConfigMap>(), refusal);
    let own = Child::new("own", move |_, _: &App| Ok(serde_json::from_value::<Secret>(secret("own"))?));
    let copy = Child::new_async("copy", async |view: &View, _: &App| {
        view.get::<Secret>("named").await?;
        view.list::<Secret>(kelson::object::Selector::default().equals("role", "listed")).await?;
        Ok(map("x"))
    });
    rig.start(controller(sequence![own, copy]));
    let ready = rig.condition("Ready");
    assert!(ready.ends_with(": (secret) (secret) (secret) pw-other"), "{ready}");
}
