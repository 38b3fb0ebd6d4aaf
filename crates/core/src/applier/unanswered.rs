//! Writes that may have landed although they failed. The cache lays only replies over what its watch shows, so until
//! that catches up it may show an object as it was before. Nothing is removed or taken over on the strength of that.

use super::{execute::Target, pass::cached, server::unless_refused_in_teardown};
use crate::{
    object::RawObject,
    port::{ApiError, Reason},
    step::{Context, Error, Result},
};

impl Target<'_> {
    /// Notes the failure of a write that was conditional on `version`.
    pub(super) fn note_failure(&self, version: Option<&str>, error: &ApiError) {
        let may_have_landed =
            matches!(error.reason(), Reason::Internal | Reason::Timeout | Reason::Unavailable);
        if let Some(version) = version.filter(|_| may_have_landed && !self.cx.is_planning()) {
            let write = (self.served.kind().clone(), self.key.clone(), version.to_owned());
            self.cx.remember(|memory| memory.unanswered.insert(write));
        }
    }

    /// A later write to the object has succeeded, so the pass knows it as it is.
    pub(super) fn note_answer(&self) {
        let is_this = |object: &RawObject| object.kind() == self.served.kind() && object.key() == *self.key;
        self.cx.pass.state.lock().doubtful.retain(|(_, object)| !is_this(object));
    }
}

/// Finds the objects that the cache still shows as they were before such a write, and forgets the other writes.
pub(super) fn find_doubtful(cx: &Context) {
    let writes = cx.recall(|memory| Some(std::mem::take(&mut memory.unanswered)));
    let Some(writes) = writes.filter(|writes| !writes.is_empty()) else { return };
    let write_to = |it: &RawObject| (it.kind().clone(), it.key(), it.resource_version().to_owned());
    let mut objects = cached(cx, |_| true);
    objects.retain(|(_, object)| writes.contains(&write_to(object)));
    cx.remember(|memory| memory.unanswered.extend(objects.iter().map(|(_, object)| write_to(object))));
    cx.pass.state.lock().doubtful = objects;
}

/// Fails unless the server has those objects as the cache shows them.
pub(super) async fn confirm_doubtful(cx: &Context) -> Result {
    let objects = cx.pass.state.lock().doubtful.clone();
    for (identity, object) in objects {
        let read = async {
            let served = cx.discover(&identity, object.kind()).await?;
            cx.read_live(&identity, &served, &object.key()).await
        };
        let Some(live) = unless_refused_in_teardown(cx, read.await)? else { continue };
        if live.is_none_or(|live| live.resource_version() != object.resource_version()) {
            return Err(Error::conflict(format!("the watch has yet to show a write to {object}")));
        }
    }
    Ok(())
}
