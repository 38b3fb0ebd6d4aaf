//! Whether the owner ends as a fresh one with the same spec does, whatever came before.

use kelson::{
    RawObject,
    object::marks,
    port::{Operation, Patch, Reason, Request},
};
use serde_json::Value;

use crate::{
    json::{items, take, text},
    kit::{
        explorer::{
            Check,
            fresh::Landing,
            past::{Life, Mark, inventories},
            report::Violation,
            run::Run,
        },
        state::{Place, differences},
    },
};

/// The reasons with which Kelson itself refuses a change.
const REFUSALS: [&str; 2] = ["Immutable", "NameClash"];

/// The server derives this field from a container's first image, and keeps it when the image changes.
const STICKY_DEFAULT: &str = "imagePullPolicy";

pub(super) fn check(run: &Run) -> Result<(), Violation> {
    let is_checked = run.plan.checks(Check::State) || run.plan.checks(Check::Recovery);
    let Some(life) = run.past.living().filter(|_| is_checked) else { return Ok(()) };
    let fresh = run.fresh(life.last_spec());
    let landing = fresh.landing()?;
    if !landing.is_ready {
        return Ok(());
    }
    let (mut wanted, mut found) = (landing.state.clone(), run.state());
    for (place, object) in
        run.past.written.iter().filter(|(place, _)| !run.plan.is_owner(&place.kind, &place.key))
    {
        let is_wanted = wanted.objects.contains_key(place);
        let is_unseen = Mark::of(object).is_some() && !object.labels().contains_key(marks::CONTROLLER_LABEL);
        match (is_its_own(run, life, object), is_wanted) {
            // What an earlier owner left is in the way, even if it is ignored.
            (false, _) if landing.bodies.contains_key(place) => return Ok(()),
            (false, false) => _ = found.objects.remove(place),
            (true, false) if is_unseen => _ = found.objects.remove(place),
            _ => {}
        }
    }
    if let Some(trouble) = run.trouble() {
        if run.plan.checks(Check::Recovery)
            && !is_refused(run, &landing)
            && !run.past.is_held_by_an_orphan(life)
            && !is_a_failed_run(run, &landing, &trouble)
        {
            return Check::Recovery
                .fails(format!("a fresh owner becomes ready, and this one does not: {trouble}"));
        }
        return Ok(());
    }
    // A field that someone else has set stays theirs once the operator no longer sets it.
    for (target, pointer) in &run.user.notes.lock().tampered {
        let is_ceded = |place: &Place| {
            let is_set = landing.bodies.get(place).is_some_and(|body| body.pointer(pointer).is_some());
            (&place.kind, &place.key) == (&target.kind, &target.key)
                && landing.bodies.contains_key(place)
                && !is_set
        };
        [&mut wanted, &mut found]
            .into_iter()
            .for_each(|state| state.objects.retain(|place, _| !is_ceded(place)));
    }
    // An object with a generated name has another place in each run, so the bodies of its kind stand in for its own.
    let is_defaulted = |place: &Place| {
        let is_placed = landing.bodies.contains_key(place);
        let bodies = landing
            .bodies
            .iter()
            .filter(|(other, _)| if is_placed { *other == place } else { other.kind == place.kind });
        let mut is_set = bodies.map(|(_, body)| body.to_string().contains(STICKY_DEFAULT));
        is_set.any(|is_set| !is_set)
    };
    for (_, object) in
        wanted.objects.iter_mut().chain(&mut found.objects).filter(|(place, _)| is_defaulted(place))
    {
        remove_sticky_default(object);
    }
    if !run.plan.checks(Check::State) || wanted.objects == found.objects {
        return Ok(());
    }
    let problems = differences(&fresh.vocabulary()?, ("a fresh owner", &wanted), &found);
    if problems.is_empty() { Ok(()) } else { Check::State.fails(problems.join("\n")) }
}

fn remove_sticky_default(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_sticky_default),
        Value::Object(fields) => {
            fields.remove(STICKY_DEFAULT);
            fields.values_mut().for_each(remove_sticky_default);
        }
        _ => {}
    }
}

fn is_its_own(run: &Run, life: &Life, object: &RawObject) -> bool {
    run.past.owner_of(object).is_some_and(|owner| owner.uid == life.uid)
}

/// Whether a condition refuses the change, or the server would: a claim cannot shrink, say.
fn is_refused(run: &Run, landing: &Landing) -> bool {
    let is_refusal =
        |reason: &str| REFUSALS.contains(&reason) || run.plan.refusals.iter().any(|own| own == reason);
    let cannot_become = |(place, body): (&Place, &Value)| {
        let mut content = body.clone();
        take(&mut content, "metadata");
        let request =
            |served| Request::new(&served, &place.key, Operation::Patch(Patch::Merge(content))).dry_run();
        let reply = run.cluster.served(&place.kind).and_then(|served| run.cluster.send(&request(served)));
        reply.is_err_and(|error| error.reason() == Reason::Invalid)
    };
    run.conditions().iter().any(|condition| is_refusal(text(&condition["reason"])))
        || landing.bodies.iter().any(cannot_become)
}

/// Whether `trouble` names something that runs once, and has failed under a key that is still wanted.
fn is_a_failed_run(run: &Run, landing: &Landing, trouble: &str) -> bool {
    let is_wanted = |key: &Value| {
        landing.bodies.values().any(|body| body["metadata"]["annotations"][marks::RUN_ANNOTATION] == *key)
    };
    // Only a condition says what the trouble is.
    let is_named =
        |name: &str| run.conditions().is_empty() || trouble.split([' ', '/', ':']).any(|word| word == name);
    let has_failed = |status: &Value| {
        status["phase"] == "Failed" || items(&status["conditions"]).iter().any(|it| it["type"] == "Failed")
    };
    inventories(&run.plan.live_owner(&run.cluster).unwrap_or_default()).any(|inventory| {
        let mut records = inventory["runs"].as_object().into_iter().flat_map(|runs| runs.values());
        records.any(|record| {
            has_failed(&record["status"]) && is_wanted(&record["key"]) && is_named(text(&record["name"]))
        })
    })
}
