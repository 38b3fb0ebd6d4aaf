//! Traces each pass of a controller into the inspector's history.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::{
    Inspector, OwnerState,
    history::{Entry, Id, Summary},
};
use crate::{
    controller::parent::{Reconciler, contain},
    object::RawObject,
    step::{Context, NodeState, Outcome, Refresh, Result, Trace, Write, cut},
};

const LONGEST_SUMMARY: usize = 200;

pub(super) struct Recording {
    pub(super) reconciler: Box<dyn Reconciler>,
    pub(super) inspector: Inspector,
}

#[async_trait]
impl Reconciler for Recording {
    fn refresh(&self) -> Refresh {
        self.reconciler.refresh()
    }

    async fn reconcile(&self, cx: &Context, owner: &RawObject) -> Result<Outcome> {
        let id = (cx.env().name.clone(), cx.key().clone());
        self.inspector.history().pass_started(&id, owner.uid(), cx.now());
        cx.begin_trace(false);
        let (inspector, started) = (&self.inspector, cx.env().ports.runtime.elapsed());
        let mut pass =
            Pass { inspector, cx, id, started, error: Some("the pass was stopped".into()), is_whole: false };
        let result = contain(self.reconciler.reconcile(cx, owner)).await;
        pass.error = result.as_ref().err().map(ToString::to_string);
        // After a conflict, or a read from a cache that has yet to fill, the pass is repeated.
        let is_inconclusive = cx.pass.state.lock().is_inconclusive;
        pass.is_whole = !is_inconclusive && !result.as_ref().is_err_and(|error| error.is_conflict());
        result
    }
}

/// A pass under way. It is recorded when it is dropped, since it can be stopped at any await.
struct Pass<'a> {
    inspector: &'a Inspector,
    cx: &'a Context,
    id: Id,
    started: Duration,
    error: Option<String>,
    is_whole: bool,
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let cx = self.cx;
        let mut trace = Trace { error: self.error.take(), ..cx.take_trace() };
        trace.seal(&cx.mask());
        let write = |Write { path, verb, object, subresource, error }: &Write| {
            let part = subresource.as_ref().map(|part| format!(" ({part})")).unwrap_or_default();
            json!({"path": path, "verb": verb, "object": format!("{object}{part}"), "error": error})
        };
        let pass = json!({
            "started": format!("{:.3}", cx.now()),
            "milliseconds": cx.env().ports.runtime.elapsed().saturating_sub(self.started).as_millis() as u64,
            "triggers": cx.triggers().iter().map(ToString::to_string).collect::<Vec<_>>(),
            "writes": trace.writes.iter().map(write).collect::<Vec<_>>(),
            "moreWrites": trace.more_writes,
            "error": trace.error,
        });
        let tree = serde_json::to_string(&trace).ok().filter(|_| self.is_whole);
        let entry =
            Entry { pass: pass.to_string().into(), tree: tree.map(|tree| (tree.into(), summary(&trace))) };
        self.inspector.record(&self.id, entry);
    }
}

/// The pass's error, or else the worst node that has a reason of its own.
fn summary(trace: &Trace) -> Summary {
    let troubled = trace.nodes.iter().filter(|(_, seen)| seen.state <= NodeState::Waiting);
    let worst =
        troubled.min_by_key(|(_, seen)| (seen.state, seen.message.is_none(), seen.waits_for.is_some()));
    let of_node = || worst.and_then(|(path, seen)| Some(format!("{path}: {}", seen.message.as_ref()?)));
    let state = worst.map_or(OwnerState::Ready, |(_, seen)| OwnerState::of_tree(seen.state));
    Summary {
        state: if trace.error.is_some() { OwnerState::Failed } else { state },
        has_error: trace.error.is_some(),
        message: trace.error.clone().or_else(of_node).map(|text| cut(&text, LONGEST_SUMMARY).into()),
    }
}
