//! Noticing that the operator has replaced a secret value of its own.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use kelson::RawObject;
use serde_json::Value;

use super::snapshot::Place;
use crate::{
    Call, Effect, Transition, Verb,
    json::{entries, text},
    kit::content,
};

/// A shorter value could turn up in other text by chance.
const SHORTEST: usize = 8;

/// The values of a Secret, in base64. Another kind has none.
pub(in crate::kit) fn values(object: &RawObject) -> BTreeMap<String, String> {
    let secret = object.kind().is("", "Secret").then(|| object.decode::<Value>().ok()).flatten();
    entries(&secret.unwrap_or_default()["data"])
        .map(|(key, value)| (key.clone(), text(value).into()))
        .collect()
}

fn decoded(encoded: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().filter(|plain| plain.len() >= SHORTEST)
}

/// The values of a Secret that could be found in other text, each with its alias.
pub(in crate::kit) fn plain_texts(object: &RawObject) -> Vec<(String, String)> {
    values(object).values().filter_map(|value| Some((decoded(value)?, content::alias(value)))).collect()
}

/// The values that the operator has put into Secrets, and that no one else has changed since.
#[derive(Default)]
pub(in crate::kit) struct Vault(BTreeMap<Place, BTreeMap<String, String>>);

impl Vault {
    /// Follows one stage, and gives the Secrets and keys whose values the operator replaced in it.
    pub(in crate::kit) fn follow(
        &mut self,
        transitions: &[Transition],
        calls: &[Call],
    ) -> BTreeSet<(Place, String)> {
        let (mut replaced, mut removed) = (BTreeSet::new(), BTreeSet::new());
        for transition in transitions.iter().filter(|transition| transition.object().kind().is("", "Secret"))
        {
            let (place, now) =
                (Place::of(&transition.cluster, transition.object()), values(transition.object()));
            let is_ours = calls.iter().any(|call| caused(call, transition));
            if transition.effect() == Effect::Deleted {
                // One that the operator deletes and makes again within a stage has been replaced too.
                if is_ours {
                    removed.insert(place);
                } else {
                    self.0.remove(&place);
                }
                continue;
            }
            removed.remove(&place);
            let mut known = self.0.remove(&place).unwrap_or_default();
            if is_ours {
                let changed =
                    now.iter().filter(|(key, value)| known.get(*key).is_some_and(|old| old != *value));
                let secrets = || self.0.values().chain([&now]).flat_map(BTreeMap::values);
                let made_anew = changed.filter(|(_, value)| !embeds(value, secrets()));
                replaced.extend(made_anew.map(|(key, _)| (place.clone(), key.clone())));
                known = now;
            } else {
                known.retain(|key, value| now.get(key) == Some(value));
            }
            self.0.insert(place, known);
        }
        self.0.retain(|place, _| !removed.contains(place));
        replaced
    }
}

/// Whether a value is built around another secret, as a connection URL is, and so may change with its other parts.
pub(in crate::kit) fn embeds<'a>(value: &str, secrets: impl Iterator<Item = &'a String>) -> bool {
    let mut others = secrets.filter(|other| *other != value).filter_map(|other| decoded(other));
    decoded(value).is_some_and(|plain| others.any(|other| plain.contains(&other)))
}

fn caused(call: &Call, transition: &Transition) -> bool {
    let object = transition.object();
    if transition.effect() == Effect::Deleted {
        (call.verb(), call.kind(), call.key()) == (Verb::Delete, Some(object.kind()), Some(&object.key()))
    } else {
        let is_it = |reply: &RawObject| {
            (reply.uid(), reply.resource_version()) == (object.uid(), object.resource_version())
        };
        call.effect() != Effect::None && call.reply().is_some_and(is_it)
    }
}
