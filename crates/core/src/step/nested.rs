use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tracing::Instrument;

use super::{Context, Outcome, Result, Setup, Step};
use crate::port::Measure;

/// A step inside another. It gives the step its path, its span, and its own set of watches and tracks.
pub struct Nested<P> {
    step: Box<dyn Step<P>>,
    path: Arc<str>,
    slot: Arc<str>,
    external: bool,
    /// The conditions that it and the steps below it declare.
    conditions: Vec<String>,
}

opaque_debug!(Nested<P>);

impl<P: Send + 'static> Nested<P> {
    /// Wraps a step.
    pub fn new(step: impl Step<P>) -> Self {
        Self {
            step: Box::new(step),
            path: "".into(),
            slot: "".into(),
            external: false,
            conditions: Vec::new(),
        }
    }

    /// Sets the step up. Call it from the holder's own [`Step::setup`].
    pub fn setup(&mut self, setup: &mut Setup<'_>) {
        let name = self.step.name().map(String::from);
        let declared = setup.description.declared.len();
        setup.nest(name.as_deref(), |setup| {
            (self.path, self.slot) = (setup.path().into(), setup.slot());
            self.step.setup(setup);
            self.external = setup.outline.external;
        });
        self.conditions = setup.description.declared[declared..].to_vec();
    }

    /// Runs the step.
    pub async fn run(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        if self.slot.is_empty() {
            return Err(super::Error::terminal(
                "a nested step was not set up: call Nested::setup in Step::setup",
            ));
        }
        let cx = cx.enter(&self.path, &self.slot);
        if self.external && cx.skips_in_plan(&self.path) {
            return Ok(Outcome::unfinished());
        }
        if self.external {
            cx.pass.state.lock().has_acted = true;
        }
        let result = if self.step.name().is_some() {
            let (ports, span) =
                (&cx.env().ports, tracing::info_span!("step", otel.name = &*self.path, path = &*self.path));
            cx.trace(|trace| _ = trace.nodes.remove(&*self.path));
            let started = ports.runtime.elapsed();
            let result = self.step.reconcile(&cx, owner).instrument(span).await;
            let took = ports.runtime.elapsed().saturating_sub(started);
            ports.metrics.observe(Measure::Step { controller: &cx.env().name, path: &self.path, took });
            cx.trace(|trace| trace.step_ended(&self.path, &result, cx.is_tearing_down()));
            result
        } else {
            self.step.reconcile(&cx, owner).await
        };
        // A step that failed may not have come to all that it needs, so it keeps what it had as well.
        if result.is_ok() {
            cx.renew();
        }
        if result.as_ref().is_ok_and(Outcome::is_halted) {
            cx.pass.state.lock().halted_at.get_or_insert_with(|| self.path.clone());
        }
        if !result.as_ref().is_ok_and(Outcome::is_finished) {
            cx.pass.state.lock().is_unfinished = true;
        }
        cx.refresh(owner);
        result.map_err(|error| error.at(&self.path))
    }

    /// See [`Step::retain_skipped`]. The step's functions may count on what the earlier steps check, so a panic in one
    /// only means that its wish is not known.
    pub(crate) async fn retain_skipped(&self, cx: &Context, owner: &mut P) -> Result {
        let cx = cx.enter(&self.path, &self.slot);
        let retained = AssertUnwindSafe(self.step.retain_skipped(&cx, owner)).catch_unwind().await;
        retained.unwrap_or(Ok(())).map_err(|error| error.at(&self.path))
    }

    /// Has the step remove what it made although the owner lives on, and removes its conditions.
    pub async fn tear_down(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let result = self.run(&cx.switched_off(), owner).await;
        self.conditions.iter().for_each(|name| cx.remove_condition(name));
        result
    }
}
