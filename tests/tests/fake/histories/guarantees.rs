//! The guarantees, each judged from what happened and from what the specs asked for. The explorer's own checks add
//! that teardown ends and leaves nothing behind, and that the operator goes quiet.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kelson::{object::marks, port::Reason};
use kelson_fake::{Cluster, Match};

use super::{
    model::{CLAIM, Knobs, SECRET, Want, has_clash, is_unreadable, option, retains, wants, wants_bucket},
    timeline::{LONGEST_PASS, Life, Timeline, Version},
    tree::{Mix, Vendor},
};

type Guarantee = fn(&Timeline, &Cluster);

pub(super) const ALL: [(&str, Guarantee); 8] = [
    ("only what is known to be unwanted is deleted or taken over", deletes),
    ("a generated value in use is never lost", passwords),
    ("what is retained stays", retention),
    ("orphaning spares all that the owner made", orphaning),
    ("an external node follows the spec", buckets),
    ("status is not lost to a concurrent edit", status),
    ("a stranger's object is never touched", strangers),
    ("any free assignment of names is reached, or refused with the reason", end_state),
];

/// Whether this spec lets the object go. `object` is its last version before the change at `index`.
fn is_unwanted(past: &Timeline, knobs: &Knobs, object: &Version, index: usize) -> bool {
    let (wants, path) = (wants(knobs), &object.mark.path);
    let Some(want) = wants.iter().find(|want| want.path == *path) else { return !is_unreadable(knobs, path) };
    let is_at = |want: &Want, object: &Version| (want.kind, want.key.clone()) == object.place();
    // A gate that is told to wait is still written.
    if (want.is_pending && option(knobs, path, "mode") != Some("wait")) || is_unreadable(knobs, path) {
        return false;
    }
    if is_at(want, object) {
        return path == "recreated" && object.content() != Some(&want.content);
    }
    // It has been renamed. It goes once there is a new one, or to make room for another.
    let is_heir = |other: &&Version| {
        is_at(want, other) && (&other.mark.uid, &other.mark.path) == (&object.mark.uid, path)
    };
    past.objects_at(index).filter(is_heir).any(Version::is_alive)
        || past.recent().iter().filter(is_heir).any(|heir| past.is_removed_by_user(heir))
        || wants.iter().any(|other| is_at(other, object))
}

/// The specs that a pass which was running at this time can have confirmed with the server.
fn confirmed<'a>(
    past: &Timeline,
    life: &'a Life,
    time: Duration,
    index: usize,
) -> impl Iterator<Item = &'a Knobs> {
    life.specs(past.index_at(time.saturating_sub(LONGEST_PASS)).max(past.start), index)
}

/// The recent changes by which an object was deleted or passed to another step, each with the version before it.
fn losses(past: &Timeline) -> impl Iterator<Item = (&Version, &Version)> {
    let pairs = past.recent().iter().filter_map(|version| Some((version, past.before(version)?)));
    pairs.filter(|(new, old)| {
        let is_taken = new.mark.path != old.mark.path && !new.mark.path.is_empty();
        !old.mark.path.is_empty()
            && (new.change.begins_deletion() || is_taken)
            && !past.is_removed_by_user(new)
    })
}

fn deletes(past: &Timeline, _: &Cluster) {
    for (new, old) in losses(past) {
        let Some(life) = past.life(&old.mark.uid).filter(|life| !life.has_ended(new.index)) else { continue };
        let lets_go = |knobs| is_unwanted(past, knobs, old, new.index);
        if new.change.begins_deletion() {
            assert!(
                confirmed(past, life, new.change.time(), new.index).any(lets_go),
                "{old} is deleted while it is wanted"
            );
        } else {
            assert!(
                life.specs(past.start, new.index).any(lets_go),
                "{old} is taken by {:?} while it is wanted",
                new.mark.path
            );
        }
    }
}

fn passwords(past: &Timeline, _: &Cluster) {
    let is_in_use =
        |secret: &&Version| secret.is_alive() && secret.password().is_some() && !secret.mark.uid.is_empty();
    let at_start = past.objects_at(past.start).filter(is_in_use);
    let written = past.recent().iter().filter(is_in_use).filter(|secret| secret.is_by_operator());
    let mut first: BTreeMap<(&str, &str), &Version> = BTreeMap::new();
    for secret in at_start.chain(written) {
        let original = *first.entry((&secret.mark.uid, &secret.mark.path)).or_insert(secret);
        let life = past.life(&secret.mark.uid).unwrap();
        if secret.index >= past.start
            && !life.has_ended(secret.index)
            && must_last(past, life, original, secret.index)
        {
            assert!(
                secret.password() == original.password(),
                "{secret} has a new password, in place of that of {original}"
            );
        }
    }
    for original in first.into_values() {
        let life = past.life(&original.mark.uid).unwrap();
        if life.ending.is_none() && must_last(past, life, original, past.versions.len()) {
            let is_kept = past.objects().any(|secret| secret.password() == original.password());
            assert!(is_kept, "the password of {original} is nowhere");
        }
    }
}

/// Whether every spec up to an index used the password, and nobody took it from the operator.
fn must_last(past: &Timeline, life: &Life, original: &Version, index: usize) -> bool {
    let is_used = |knobs: &Knobs| wants(knobs).iter().any(|want| want.path == original.mark.path);
    let copies = past
        .objects_at(past.start)
        .chain(past.recent())
        .filter(|copy| copy.password() == original.password());
    let mut copies = copies.filter(|copy| copy.index <= index && copy.mark.uid == life.uid);
    life.specs(past.start, index).all(is_used)
        && !copies.any(|copy| past.is_removed_by_user(copy) || !copy.has_either_label())
}

fn retention(past: &Timeline, _: &Cluster) {
    for (new, old) in losses(past) {
        let is_passed_on = !new.change.begins_deletion() && new.mark.retain && !old.is_released();
        assert!(is_passed_on || !is_retained(past, old, new), "{old} is retained, and yet {}", fate(new));
    }
    for (new, old) in past.recent().iter().filter_map(|version| Some((version, past.before(version)?))) {
        let is_overwritten = new.password() != old.password();
        assert!(
            !is_overwritten || !is_retained(past, old, new),
            "{old} is retained, and yet its password changes"
        );
    }
}

fn fate(version: &Version) -> String {
    match (version.change.begins_deletion(), version.is_by_operator()) {
        (true, true) => "the operator deletes it".into(),
        (true, false) => "it is collected with its owner".into(),
        (false, _) => format!("{:?} takes it", version.mark.path),
    }
}

/// Whether the operator had seen a wish to retain the object by the time of a change, and no spec had withdrawn it.
fn is_retained(past: &Timeline, object: &Version, change: &Version) -> bool {
    let Some(life) = past.life(&object.mark.uid) else { return object.is_released() };
    let wishes: Vec<_> =
        life.specs(past.start, change.index).map(|knobs| retains(knobs, &object.mark.path)).collect();
    let was_seen = past.was_spec_seen
        && life.specs[0].0 < past.start
        && wishes[0] == Some(true)
        && object.has_either_label();
    // The very spec that the operator acts on has the wish.
    let grounds: Vec<_> = match life.has_ended(change.index) {
        true => confirmed(past, life, change.change.time(), change.index).collect(),
        false => life
            .specs(past.start, change.index)
            .filter(|it| is_unwanted(past, it, object, change.index))
            .collect(),
    };
    let is_seen_now = change.is_by_operator()
        && !grounds.is_empty()
        && grounds.iter().all(|knobs| retains(knobs, &object.mark.path) == Some(true));
    is_seen_now || (!wishes.contains(&Some(false)) && (object.mark.retain || was_seen))
}

/// Whether the operator could tell, by the time of a later change, that the owner was deleted with `--cascade=orphan`.
fn knows_of_orphaning(past: &Timeline, life: &Life, ending: usize, time: Duration) -> bool {
    let began = past.versions[ending].change.time();
    let saw_the_event = !past.lists.iter().any(|list| (began..=time).contains(list));
    let is_witness = |object: &Version| {
        object.mark.uid == life.uid
            && object.is_alive()
            && (object.has_reference() || object.mark.unsure)
            && object.has_label(marks::CONTROLLER_LABEL)
    };
    saw_the_event
        || life.orphaning_stored.is_some_and(|index| past.versions[index].change.time() <= time)
        || past.objects_at(ending).any(is_witness)
}

fn orphaning(past: &Timeline, _: &Cluster) {
    for (new, old) in losses(past).filter(|(new, _)| new.change.begins_deletion()) {
        let Some(life) = past.life(&old.mark.uid).filter(|life| life.is_orphaning) else { continue };
        let Some(ending) = life.ending.filter(|ending| *ending < new.index) else { continue };
        let Some(then) = past.objects_at(ending).find(|then| then.uid() == old.uid()) else { continue };
        // A pass that had already confirmed its spec goes on to delete what that does not want.
        let began = past.versions[ending].change.time();
        let is_in_flight = new.is_by_operator()
            && new.change.time() <= began + LONGEST_PASS
            && confirmed(past, life, began, ending).any(|knobs| is_unwanted(past, knobs, old, new.index));
        let is_known = then.has_reference()
            || then.mark.unsure
            || knows_of_orphaning(past, life, ending, new.change.time());
        assert!(is_in_flight || !is_known, "{old} was orphaned, and yet {}", fate(new));
    }
}

fn buckets(past: &Timeline, cluster: &Cluster) {
    let vendor = cluster.outside::<Vendor>();
    let mut exists = BTreeMap::new();
    for (visit, is_made) in vendor.buckets.lock().iter() {
        let life = past.life(visit.owner.uid.as_deref().unwrap()).unwrap();
        let is_destroyed = exists.insert(&life.uid, *is_made) == Some(true) && !is_made;
        let (from, to) = (past.index_at(visit.time), past.index_at(visit.time + LONGEST_PASS));
        if !is_destroyed || life.specs(from, to).any(|knobs| !wants_bucket(knobs)) {
            continue;
        }
        let Some(ending) = life.ending.filter(|ending| *ending < to) else {
            panic!("the bucket is destroyed while it is wanted")
        };
        let is_orphaned =
            life.is_orphaning && knows_of_orphaning(past, life, ending, visit.time + LONGEST_PASS);
        assert!(!is_orphaned, "the bucket was orphaned, and yet it is destroyed");
    }
    for life in &past.lives {
        let exists = exists.get(&life.uid) == Some(&true);
        let is_unsure = |ending| past.objects_at(ending).any(|it| it.mark.uid == life.uid && it.mark.unsure);
        let may_stay = life.is_orphaning || life.orphaning_stored.is_some_and(is_unsure);
        assert!(!(exists && life.is_gone && !may_stay), "the bucket outlives its owner");
        if life.ending.is_none()
            && cluster.ready::<Mix>("a") == "True"
            && is_sound(&wants(&life.specs.last().unwrap().1))
        {
            assert_eq!(
                exists,
                wants_bucket(&life.specs.last().unwrap().1),
                "the owner is ready; does the bucket exist?"
            );
        }
    }
}

/// A ticket is taken again only if the status write that held it failed, found no owner, or met another status.
fn status(past: &Timeline, cluster: &Cluster) {
    let (vendor, calls) = (cluster.outside::<Vendor>(), cluster.calls(Match::any().of::<Mix>()));
    let tickets = vendor.tickets.lock();
    for (number, (first, second)) in tickets.iter().zip(tickets.iter().skip(1)).enumerate() {
        let seen = |version: &Option<String>| {
            past.versions
                .iter()
                .position(|it| Some(it.change.object().resource_version()) == version.as_deref())
                .unwrap()
        };
        let from = seen(&first.owner.resource_version);
        // The second pass may run on a stale owner, so what counts is what the server had by then.
        let since = past.versions[from..].iter().take_while(|version| version.change.time() <= second.time);
        let mut owners = since.filter(|version| version.json["kind"] == "Mix");
        let has_moved = owners.any(|owner| {
            owner.json["status"] != past.versions[from].json["status"]
                && owner.json["status"]["ticket"] != number + 1
        });
        let is_stored = |ticket| past.versions.iter().any(|owner| owner.json["status"]["ticket"] == ticket);
        let mut between = calls.iter().filter(|call| (first.time..=second.time).contains(&call.time()));
        let has_failed = between.any(|call| {
            call.error().is_some_and(|error| matches!(error.reason(), Reason::Internal | Reason::NotFound))
        });
        let is_same = (first.start, &first.owner.uid) == (second.start, &second.owner.uid);
        assert!(
            !is_same || has_moved || has_failed || is_stored(number),
            "ticket {number} is lost, and another is taken"
        );
    }
}

const STRANGER: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: r}, data: {whose: theirs}}";

/// A stranger takes one of the names, if it is free.
pub(super) fn move_in(cluster: &Cluster) {
    if cluster.get::<ConfigMap>("r").is_none() {
        cluster.apply_yaml(STRANGER);
    }
}

pub(super) fn move_out(cluster: &Cluster) {
    if cluster.get::<ConfigMap>("r").and_then(|map| map.data).is_some_and(|data| data.contains_key("whose")) {
        cluster.delete::<ConfigMap>("r");
    }
}

fn strangers(past: &Timeline, _: &Cluster) {
    for version in past.recent().iter().filter(|version| version.is_by_operator()) {
        let is_theirs = past.before(version).is_some_and(|old| old.json["data"]["whose"] == "theirs");
        assert!(!is_theirs, "the operator has {}", version.change);
    }
}

fn is_sound(wants: &[Want]) -> bool {
    !has_clash(wants) && wants.iter().all(|want| !want.is_pending)
}

/// Whatever came before, a sound spec ends as it would on a new owner.
fn end_state(past: &Timeline, cluster: &Cluster) {
    let Some(life) = past.living() else { return };
    let (knobs, ready) = (&life.specs.last().unwrap().1, cluster.ready::<Mix>("a"));
    let (wants, objects) = (wants(knobs), Vec::from_iter(past.objects()));
    if wants.iter().any(|want| want.is_pending) {
        return;
    }
    if has_clash(&wants) {
        return assert!(ready != "True", "two steps want one name, and the owner is ready");
    }
    let holder =
        |want: &Want| objects.iter().copied().find(|object| object.place() == (want.kind, want.key.clone()));
    let is_own = |object: &Version| object.mark.uid == life.uid;
    let misplaced = || {
        wants
            .iter()
            .filter_map(|want| Some((want, holder(want)?)))
            .filter(|(want, it)| !is_own(it) || it.mark.path != want.path)
    };
    if ready != "True" {
        let can_adopt = |want: &Want, object: &Version| object.is_released() && object.mark.path == want.path;
        let is_blocked = misplaced().any(|(want, it)| {
            if is_own(it) { !it.has_label(marks::CONTROLLER_LABEL) } else { !can_adopt(want, it) }
        });
        let is_precious = |path: &str| {
            // Without the gate's object, the wish of the block behind it cannot be known.
            let lacks_input = path.starts_with("db/store/")
                && !objects.iter().any(|it| is_own(it) && it.mark.path == "db/gate");
            lacks_input
                || retains(knobs, path) == Some(true)
                || objects.iter().any(|it| is_own(it) && it.mark.path == path && it.mark.retain)
        };
        // A block's `claim` reads its live object, and the plain steps for claims do not.
        let reads_live = |want: &Want| want.kind == CLAIM && !["retained", "volume"].contains(&&*want.path);
        let is_stateful_swap = misplaced().filter(|(want, _)| reads_live(want)).count() > 1;
        let may_lose = is_stateful_swap
            || misplaced().any(|(want, it)| {
                want.kind == SECRET || is_precious(&want.path) || is_precious(&it.mark.path)
            });
        let is_refused =
            cluster.conditions::<Mix>("a").iter().any(|condition| condition.reason == "NameClash");
        // Whoever has changed a field owns it, so it stays when the operator stops asking for it.
        let is_told_to_wait = objects.iter().any(|it| {
            it.mark.path == "db/gate" && it.json["data"].get("wait").is_some_and(|value| value != "yes")
        });
        return assert!(
            is_blocked || is_told_to_wait || (may_lose && is_refused),
            "nothing is in the way, and Ready is {ready}"
        );
    }
    for want in &wants {
        let Some(object) = holder(want) else {
            panic!("the owner is ready, and {} has no object", want.path)
        };
        let is_retained = retains(knobs, &want.path) == Some(true);
        assert!(
            is_own(object) && object.mark.path == want.path && object.is_alive(),
            "{object} is not that of {}",
            want.path
        );
        assert!(object.content().is_none_or(|content| content == want.content), "{object} has other content");
        assert!(
            object.has_label(marks::CONTROLLER_LABEL) && object.has_label(marks::OWNER_LABEL),
            "{object} lacks a label"
        );
        assert_eq!(object.mark.retain, is_retained, "is {object} marked as retained?");
        assert!(!(is_retained && object.has_reference()), "{object} is retained, and has an owner reference");
    }
    // One that lost its label unseen may be found only at teardown.
    for object in objects.iter().filter(|object| is_own(object) && object.has_label(marks::CONTROLLER_LABEL))
    {
        let is_wanted = wants.iter().any(|want| object.place() == (want.kind, want.key.clone()));
        assert!(is_wanted, "the owner is ready, and {object} is left over");
    }
}
