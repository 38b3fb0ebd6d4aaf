//! Keeping many objects of one kind, each under an id.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::ready;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Keeper, Kept, Slot, Usage, concurrently, keep::MOST_ROUNDS, keeper::Owned};
use crate::{
    manage::Desired,
    object::mark::{Provenance, is_under, join},
    step::{Error, Result, View},
};

/// Ids, and the desired form of the object under each.
pub(crate) type Members = Vec<(String, Desired<Value>)>;

type ById = BTreeMap<String, Arc<Owned>>;

/// What a set's desired function is shown.
#[derive(Default)]
struct Shown {
    objects: ById,
    /// The UIDs of all that it has been shown in this pass.
    uids: BTreeSet<String>,
}

impl Shown {
    /// Adds those whose ids have no object yet, and says whether there were any. Of duplicates, the one that is
    /// kept comes first.
    fn fill(&mut self, set: &str, cached: Vec<Arc<Owned>>) -> bool {
        let before = self.objects.len();
        for owned in cached {
            let Some(id) = owned.path.get(set.len() + 1..) else { continue };
            if !self.objects.contains_key(id) && self.uids.insert(owned.object.uid().into()) {
                self.objects.insert(id.into(), owned);
            }
        }
        self.objects.len() > before
    }

    fn replace(&mut self, newer: &ById) {
        let uids: BTreeSet<_> = newer.values().map(|owned| owned.object.uid().to_owned()).collect();
        self.objects.retain(|_, owned| !uids.contains(owned.object.uid()));
        self.objects.extend(newer.clone());
        self.uids.extend(uids);
    }
}

impl Keeper<'_> {
    /// Keeps each object that `render` returns at `<slot's path>/<id>`. `render` is also given the path that the
    /// set had when its objects were made.
    ///
    /// If it looks at the live set, no object is written that it has not seen: when one turns up, say to be
    /// adopted, it runs again.
    pub(crate) async fn keep_set<Fut>(
        &self,
        slot: &Slot<'_>,
        render: impl Fn(Arc<View>, String) -> Fut,
    ) -> Result<Vec<(String, Result<Kept>)>>
    where
        Fut: Future<Output = Result<Members>>,
    {
        let (mut shown, mut newer, mut settled) = (Shown::default(), ById::new(), BTreeMap::new());
        shown.fill(slot.path, self.find(slot.kind, slot.path, true).await?);
        for _ in 0..MOST_ROUNDS {
            let mut live = shown.objects.values();
            let born = live.find_map(|owned| owned.born()?.strip_suffix(&owned.path[slot.path.len()..]));
            let live = shown.objects.iter().map(|(id, owned)| (id.clone(), owned.object.clone()));
            let view = self.cx.showing(live.collect());
            let members = render(view.clone(), born.unwrap_or(slot.path).into()).await?;
            let seen = view.0.live_was_seen().then_some(&shown.uids);
            let (kept, unseen) = self.keep_members(slot, &members, seen, &newer, settled).await?;

            // An entry that was recorded on the way may lead to more objects.
            let has_grown =
                seen.is_some() && shown.fill(slot.path, self.find(slot.kind, slot.path, true).await?);
            if unseen.is_empty() && !has_grown {
                return Ok(members.into_iter().map(|(id, _)| id).zip(kept).collect());
            }
            settled = BTreeMap::new();
            for ((id, desired), kept) in
                members.into_iter().zip(kept).filter(|((id, _), _)| !unseen.contains_key(id))
            {
                let path = join(slot.path, &id);
                // What a plan has written is not there to be written again.
                if let (Ok(Kept::Stored(object)), false) = (&kept, self.cx.is_planning()) {
                    let (object, provenance) = (object.clone(), Provenance::of(object));
                    newer.insert(id, Arc::new(Owned { object, provenance, path: path.clone() }));
                }
                settled.insert(path, (desired, kept));
            }
            newer.extend(unseen);
            shown.replace(&newer);
        }
        Err(Error::transient(format!("the members of this set of {} do not settle", slot.kind.name())))
    }

    /// What became of each member, and the objects that were left alone since they are not among those `seen`.
    /// `settled` has the forms and results of the round before, by path.
    async fn keep_members(
        &self,
        slot: &Slot<'_>,
        members: &Members,
        seen: Option<&BTreeSet<String>>,
        newer: &ById,
        mut settled: BTreeMap<String, (Desired<Value>, Result<Kept>)>,
    ) -> Result<(Vec<Result<Kept>>, ById)> {
        let mut forms = BTreeMap::new();
        for (id, desired) in members {
            if id.is_empty() || forms.insert(join(slot.path, id), desired).is_some() {
                let fault = if id.is_empty() { "empty" } else { "used twice" };
                return Err(Error::terminal(format!("the id {id:?} is {fault}")).with_reason("InvalidId"));
            }
        }
        if !(newer.is_empty() && settled.is_empty()) {
            settled.retain(|path, (before, _)| {
                matches!((&*before, forms.get(path)), (Desired::Object(before), Some(Desired::Object(now))) if before == now)
            });
            self.unclaim(|path| is_under(path, slot.path) && !settled.contains_key(path));
        }
        let (forms, unseen) = (&forms, &Mutex::new(ById::new()));
        let keeps = members.iter().map(|(id, desired)| {
            let path = join(slot.path, id);
            let settled = settled.remove(&path);
            async move {
                if let Some((_, kept)) = settled {
                    return kept;
                }
                let usage = |path: &str| match forms.get(path) {
                    Some(other) if may_contend(other, desired) => Usage::Wanted,
                    Some(_) => Usage::Free,
                    None => (slot.usage)(path),
                };
                let slot = Slot { path: &path, usage: &usage, ..*slot };
                let render = |view: Arc<View>, _, live: Option<&Arc<Owned>>| {
                    view.0.see_live(seen.is_some());
                    let is_unseen =
                        |live: &&Arc<Owned>| seen.is_some_and(|seen| !seen.contains(live.object.uid()));
                    let Some(live) = live.filter(is_unseen) else { return ready(Ok(desired.clone())) };
                    unseen.lock().insert(id.clone(), live.clone());
                    ready(Ok(Desired::Absent))
                };
                self.keep_from(&slot, newer.get(id).cloned(), render).await
            }
        });
        let kept = concurrently(keeps.collect()).await;
        Ok((kept, std::mem::take(&mut unseen.lock())))
    }
}

/// Whether the member that has an object may still want it, when a `newcomer` asks for its name. Names move
/// between ids when, say, the ids are positions in a list.
fn may_contend(holder: &Desired<Value>, newcomer: &Desired<Value>) -> bool {
    match (holder, newcomer) {
        (Desired::Absent, _) => false,
        (Desired::Object(holder), Desired::Object(newcomer)) => {
            let name = &holder["metadata"]["name"];
            name.is_null() || *name == newcomer["metadata"]["name"]
        }
        _ => true,
    }
}
