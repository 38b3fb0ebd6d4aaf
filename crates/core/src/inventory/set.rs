//! Keeping many objects of one kind, each under an id.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::ready;
use serde_json::Value;

use super::{Keeper, Kept, Slot, concurrently};
use crate::{
    manage::Desired,
    object::mark::join,
    step::{Error, Result, View},
};

/// Ids, and the desired form of the object under each.
pub(crate) type Members = Vec<(String, Desired<Value>)>;

impl Keeper<'_> {
    /// Keeps each object that `render` returns at `<slot's path>/<id>`. `render` runs once, on one snapshot,
    /// and is also given the path that the set had when its objects were made.
    pub(crate) async fn keep_set<Fut>(
        &self,
        slot: &Slot<'_>,
        render: impl FnOnce(Arc<View>, String) -> Fut,
    ) -> Result<Vec<(String, Result<Kept>)>>
    where
        Fut: Future<Output = Result<Members>>,
    {
        let live = self.find(slot.kind, slot.path, true).await?;
        let born = live.iter().find_map(|owned| owned.born()?.strip_suffix(&owned.path[slot.path.len()..]));
        let born = born.unwrap_or(slot.path).to_owned();
        // Of duplicates, the one that is kept comes first, and so must be collected last.
        let live = live
            .iter()
            .rev()
            .filter_map(|owned| Some((owned.path.get(slot.path.len() + 1..)?.into(), owned.object.clone())));
        let view = self.cx.showing(live.collect());
        let members = render(view.clone(), born).await?;

        let mut forms = BTreeMap::new();
        for (id, desired) in &members {
            if id.is_empty() || forms.insert(join(slot.path, id), desired).is_some() {
                let fault = if id.is_empty() { "empty" } else { "used twice" };
                return Err(Error::terminal(format!("the id {id:?} is {fault}")).with_reason("InvalidId"));
            }
        }
        let (forms, seen) = (&forms, view.0.live_was_seen());
        let keeps = members.iter().map(|(id, desired)| async move {
            let is_in_use = |path: &str| match forms.get(path) {
                Some(other) => may_contend(other, desired),
                None => (slot.is_in_use)(path),
            };
            let slot = Slot { path: &join(slot.path, id), is_in_use: &is_in_use, ..*slot };
            let render = |view: Arc<View>, _| {
                view.0.see_live(seen);
                ready(Ok(desired.clone()))
            };
            (id.clone(), self.keep(&slot, render).await)
        });
        Ok(concurrently(keeps.collect()).await)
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
