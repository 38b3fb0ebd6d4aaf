//! Status is not lost to a concurrent edit.

use super::*;

fn ordering(edit: fn(&Cluster)) -> (Stage, Vec<u32>) {
    ordering_with(edit, |_| {})
}

/// Each pass that finds no note in the status makes one, as if it ordered something from a vendor.
fn ordering_with(edit: fn(&Cluster), prepare: fn(&Cluster)) -> (Stage, Vec<u32>) {
    let orders = Arc::new(Mutex::new(Vec::new()));
    let shared = orders.clone();
    let stage = Stage::new("", move || {
        stateful("order", shared.clone(), async |orders, _, app: &mut App| {
            let note = &mut app.status.get_or_insert_default().note;
            if is_on(&app.spec, "on") && note.is_none() {
                *note = Some("ordered".into());
                orders.lock().push(app.metadata.generation.unwrap() as u32);
            }
            Ok(())
        })
    });
    stage.inject(Match::writes().of::<App>().once(), Fault::before(move |cluster, _| edit(cluster)));
    prepare(&stage);
    stage.set("on");
    (stage, orders.lock().clone())
}

#[test]
fn it_is_written_over_an_edit_of_the_labels_or_the_spec_with_the_generation_that_the_pass_saw() {
    let edits: [fn(&Cluster); 2] = [
        |cluster| {
            _ = cluster.edit("a", |app: &mut App| _ = app.labels_mut().insert("team".into(), "a".into()))
        },
        |cluster| _ = cluster.edit("a", |app: &mut App| app.spec.value = "two".into()),
    ];
    for edit in edits {
        let (stage, orders) = ordering(edit);
        assert_eq!(orders, [2]);
        let has_note = |call: &Call| call.body().is_some_and(|body| body["status"]["note"] == "ordered");
        let written = stage.operator.calls(Match::writes().when(has_note)).pop().unwrap();
        assert_eq!(
            (written.error(), &written.body().unwrap()["status"]["observedGeneration"]),
            (None, &json!(2))
        );
    }
}

#[test]
fn it_is_not_written_over_someone_elses_change_to_the_same_field() {
    let (stage, _) = ordering(|cluster| {
        let patch = Patch::Merge(json!({"status": {"note": "theirs"}}));
        cluster.objects(Kind::of::<App>()).patch_status("a", patch).unwrap();
    });
    assert_eq!(stage.get::<App>("a").unwrap().status.unwrap().note.unwrap(), "theirs");
}

#[test]
fn it_is_written_although_the_reply_that_told_of_the_edit_is_lost() {
    let (_, orders) = ordering_with(
        |cluster| _ = cluster.edit("a", |app: &mut App| app.spec.value = "two".into()),
        |cluster| _ = cluster.inject(Match::writes().of::<App>().once(), Fault::lost_reply()),
    );
    assert_eq!(orders, [2]);
}
