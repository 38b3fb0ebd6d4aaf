//! Keeping many objects of one kind, each under an id.

use std::{collections::BTreeSet, sync::Arc};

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
    /// Keeps each object that `render` returns at `<slot's path>/<id>`. `render` runs once, on one snapshot.
    pub(crate) async fn keep_set<Fut>(
        &self,
        slot: &Slot<'_>,
        render: impl FnOnce(Arc<View>) -> Fut,
    ) -> Result<Vec<(String, Result<Kept>)>>
    where
        Fut: Future<Output = Result<Members>>,
    {
        let live = self.find(slot.kind, slot.path, true).await?;
        // Of duplicates, the one that is kept comes first, and so must be collected last.
        let live = live
            .iter()
            .rev()
            .filter_map(|owned| Some((owned.path.get(slot.path.len() + 1..)?.into(), owned.object.clone())));
        let view = self.cx.showing(live.collect());
        let members = render(view.clone()).await?;

        let mut paths = BTreeSet::new();
        if let Some((id, _)) =
            members.iter().find(|(id, _)| id.is_empty() || !paths.insert(join(slot.path, id)))
        {
            let fault = if id.is_empty() { "empty" } else { "used twice" };
            return Err(Error::terminal(format!("the id {id:?} is {fault}")).with_reason("InvalidId"));
        }
        let is_in_use = |path: &str| paths.contains(path) || (slot.is_in_use)(path);
        let (is_in_use, seen) = (&is_in_use, view.0.live_was_seen());
        let keeps = members.into_iter().map(|(id, desired)| async move {
            let slot = Slot { path: &join(slot.path, &id), is_in_use, ..*slot };
            let render = |view: Arc<View>, _| {
                view.0.see_live(seen);
                ready(Ok(desired.clone()))
            };
            (id, self.keep(&slot, render).await)
        });
        Ok(concurrently(keeps.collect()).await)
    }
}
