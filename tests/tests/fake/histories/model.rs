//! What a spec asks of the tree. The spec is a map of knobs:
//!
//! | knob | value |
//! | --- | --- |
//! | a slot's id | The name of its object, or `-` for the default. Without it, the slot is off. |
//! | `<id>.keep` | Any: retain it. |
//! | `<id>.mode` | `hold`, `fail`, `invalid` (the server refuses it), or `wait` (it is not ready). |
//! | `<id>.v` | Its content. |
//! | one of [`SWITCHES`] | Any. |

use std::collections::BTreeMap;

use kelson::Key;

pub(super) type Knobs = BTreeMap<String, String>;

pub(super) const CONFIG_MAP: &str = "ConfigMap";
pub(super) const SECRET: &str = "Secret";
pub(super) const CLAIM: &str = "PersistentVolumeClaim";
pub(super) const STATEFUL_SET: &str = "StatefulSet";

pub(super) const SWITCHES: [&str; 8] =
    ["branch", "db.off", "db/inner.off", "inline.off", "db/bucket", "namespace", "vendor", "db/members.keep"];

/// A place in the tree for one object. Its id is its path, except in `Objects`.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) id: &'static str,
    pub(super) kind: &'static str,
    /// Whether it heeds `.keep`.
    pub(super) can_keep: bool,
    /// Whether it heeds `.mode`.
    pub(super) has_modes: bool,
}

const fn slot(id: &'static str, kind: &'static str, can_keep: bool, has_modes: bool) -> Slot {
    Slot { id, kind, can_keep, has_modes }
}

pub(super) const SLOTS: [Slot; 29] = [
    slot("plain", CONFIG_MAP, false, true),
    slot("unowned", CONFIG_MAP, false, true),
    slot("guarded", CONFIG_MAP, false, true),
    slot("retained", CLAIM, false, true),
    slot("volume", CLAIM, false, true),
    slot("login", SECRET, false, true),
    slot("recreated", STATEFUL_SET, false, true),
    slot("set/x", CONFIG_MAP, false, true),
    slot("set/y", CONFIG_MAP, false, true),
    slot("objects/x", CONFIG_MAP, false, true),
    slot("objects/y", CONFIG_MAP, false, true),
    slot("left", CONFIG_MAP, false, true),
    slot("right", CONFIG_MAP, false, true),
    slot("db/config", CONFIG_MAP, true, true),
    slot("db/password", SECRET, true, false),
    slot("db/token", SECRET, true, true),
    slot("db/data", CLAIM, true, false),
    slot("db/scratch", CLAIM, false, false),
    slot("db/members/x", CONFIG_MAP, false, true),
    slot("db/members/y", CONFIG_MAP, false, true),
    slot("db/server", CONFIG_MAP, false, true),
    slot("db/gate", CONFIG_MAP, false, true),
    slot("db/inner/password", SECRET, true, false),
    slot("db/inner/data", CLAIM, true, false),
    slot("db/store/password", SECRET, true, false),
    slot("db/store/data", CLAIM, true, false),
    slot("password", SECRET, true, false),
    slot("data", CLAIM, true, false),
    slot("config", CONFIG_MAP, true, true),
];

/// The slots of the block that is mounted inline.
const INLINE: [&str; 3] = ["password", "data", "config"];

pub(super) fn option<'a>(knobs: &'a Knobs, id: &str, name: &str) -> Option<&'a str> {
    knobs.get(&format!("{id}.{name}")).map(String::as_str)
}

/// The name that the spec gives a slot's object, with its namespace if that is not the owner's.
pub(super) fn given_name<'a>(knobs: &'a Knobs, id: &str) -> Option<&'a str> {
    knobs.get(id).map(String::as_str).filter(|name| *name != "-")
}

pub(super) fn key(knobs: &Knobs, id: &str) -> Key {
    match given_name(knobs, id) {
        Some(name) => name.split_once('/').unwrap_or(("default", name)).into(),
        None => ("default", format!("a-{}", id.replace('/', "-"))).into(),
    }
}

/// An object that a spec has not switched off.
pub(super) struct Want {
    pub(super) path: String,
    pub(super) kind: &'static str,
    pub(super) key: Key,
    pub(super) content: String,
    /// Whether it is held, fails, or needs something that does.
    pub(super) is_pending: bool,
}

/// Whether the mounts around a path give it an input.
fn is_mounted(knobs: &Knobs, path: &str) -> bool {
    let is_off = |mount: &str| option(knobs, mount, "off").is_some();
    !(path.starts_with("db/") && is_off("db")
        || path.starts_with("db/inner/") && is_off("db/inner")
        || path.starts_with("db/store/") && !knobs.contains_key("db/gate")
        || INLINE.contains(&path) && is_off("inline"))
}

pub(super) fn wants(knobs: &Knobs) -> Vec<Want> {
    let is_on = |slot: &&Slot| {
        let other_branch = if knobs.contains_key("branch") { "right" } else { "left" };
        knobs.contains_key(slot.id) && is_mounted(knobs, slot.id) && slot.id != other_branch
    };
    let want = |slot: &Slot| {
        let (key, mode) = (key(knobs, slot.id), option(knobs, slot.id, "mode").filter(|_| slot.has_modes));
        let is_gated = slot.id.starts_with("db/store/") && option(knobs, "db/gate", "mode").is_some();
        Want {
            path: if slot.id.starts_with("objects/") {
                format!("objects/ConfigMap/{key}")
            } else {
                slot.id.into()
            },
            kind: slot.kind,
            key,
            content: option(knobs, slot.id, "v").unwrap_or("1").into(),
            is_pending: mode.is_some() || is_gated,
        }
    };
    let namespace = knobs.get("namespace").map(|_| Want {
        path: "objects/Namespace/data".into(),
        kind: "Namespace",
        key: Key::new(None, "data"),
        content: "1".into(),
        is_pending: false,
    });
    SLOTS.iter().filter(is_on).map(want).chain(namespace).collect()
}

/// Whether the function of a whole set or list fails, so that none of its members is known to be unwanted.
pub(super) fn is_unreadable(knobs: &Knobs, path: &str) -> bool {
    let fails = |group: &str, modes: &[&str]| {
        let is_failing = |id: String| {
            knobs.contains_key(&id) && option(knobs, &id, "mode").is_some_and(|mode| modes.contains(&mode))
        };
        path.starts_with(group)
            && is_mounted(knobs, path)
            && ["x", "y"].map(|id| format!("{group}{id}")).into_iter().any(is_failing)
    };
    fails("set/", &["fail"]) || fails("db/members/", &["fail"]) || fails("objects/", &["fail", "hold"])
}

pub(super) fn wants_bucket(knobs: &Knobs) -> bool {
    knobs.contains_key("db/bucket") && is_mounted(knobs, "db/bucket")
}

/// Whether the spec retains what is at a path. One whose mount is off does not say.
pub(super) fn retains(knobs: &Knobs, path: &str) -> Option<bool> {
    let id = if path.starts_with("db/members/") { "db/members" } else { path };
    let can_keep = id == "db/members" || SLOTS.iter().any(|slot| slot.id == id && slot.can_keep);
    match can_keep {
        true => is_mounted(knobs, path).then(|| option(knobs, id, "keep").is_some()),
        false => Some(path == "retained"),
    }
}

pub(super) fn has_clash(wants: &[Want]) -> bool {
    (0..wants.len())
        .any(|n| wants[..n].iter().any(|other| (other.kind, &other.key) == (wants[n].kind, &wants[n].key)))
}
