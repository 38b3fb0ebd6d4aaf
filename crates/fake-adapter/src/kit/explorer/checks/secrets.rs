//! Whether generated values last.

use std::collections::{BTreeMap, BTreeSet};

use kelson::RawObject;

use super::judge::Span;
use crate::{
    Effect,
    kit::{
        explorer::{
            Check,
            fresh::Landing,
            past::{Life, Mark, place},
            report::Violation,
            run::Run,
        },
        state::{Place, embeds, secret_values},
    },
};

/// What makes two Secrets the same one: the path in their marks, which survives a rename, or else their place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Path(String),
    Place(Place),
}

impl Role {
    fn of(secret: &RawObject) -> Self {
        Mark::of(secret).map_or_else(|| Self::Place(place(secret)), |mark| Self::Path(mark.path))
    }

    fn value<'a>(&'a self, landing: &'a Landing, key: &str) -> Option<&'a str> {
        let secret = match self {
            Self::Path(path) => landing.at_path(path).next()?.0,
            Self::Place(place) => landing.state.objects.get(place)?,
        };
        secret["data"][key].as_str()
    }
}

/// What the operator last wrote for each owner's UID and role, with the UID of the Secret.
#[derive(Default)]
pub(super) struct Secrets(BTreeMap<(String, Role), (String, BTreeMap<String, String>)>);

impl Secrets {
    pub(super) fn check(&mut self, run: &Run, span: &Span, lost: &BTreeSet<String>) -> Result<(), Violation> {
        let has_meddled = run.user.notes.lock().has_meddled;
        for (index, change) in run.past.since(span.start) {
            let secret = change.object();
            if !secret.kind().is("", "Secret")
                || change.process().is_none()
                || change.effect() == Effect::Deleted
            {
                continue;
            }
            let Some(life) = run.past.owner_of(secret) else { continue };
            let (id, now) = ((life.uid.clone(), Role::of(secret)), secret_values(secret));
            let is_living = life.ending.is_none_or(|ending| index < ending);
            let earlier = self.0.get(&id).filter(|(uid, _)| is_living && !has_meddled && !lost.contains(uid));
            for (key, value) in &now {
                let is_new = earlier.and_then(|(_, values)| values.get(key)).is_some_and(|old| old != value);
                let others =
                    self.0.values().map(|(_, values)| values).chain([&now]).flat_map(BTreeMap::values);
                if is_new
                    && !embeds(value, others)
                    && is_always_generated(run, life, (span.start, index), &id.1, key)?
                {
                    let place = place(secret);
                    return Check::Secrets
                        .fails(format!("it makes a secret anew: the key {key:?} of {place}"));
                }
            }
            self.0.insert(id, (secret.uid().into(), now));
        }
        // Only what is still in use has to last.
        self.0.retain(|(owner, role), (uid, values)| {
            run.past.written.values().any(|secret| {
                secret.uid() == uid
                    && (&Role::of(secret), &secret_values(secret)) == (role, &*values)
                    && run.past.owner_of(secret).is_some_and(|life| life.uid == *owner)
            })
        });
        Ok(())
    }
}

/// Whether a fresh owner of each spec between two indices gets a value there that depends on the seed.
fn is_always_generated(
    run: &Run,
    life: &Life,
    (from, to): (usize, usize),
    role: &Role,
    key: &str,
) -> Result<bool, Violation> {
    for spec in life.specs(from, to) {
        let fresh = run.fresh(spec);
        if role.value(&*fresh.landing()?, key) == role.value(&*fresh.other_landing()?, key) {
            return Ok(false);
        }
    }
    Ok(true)
}
