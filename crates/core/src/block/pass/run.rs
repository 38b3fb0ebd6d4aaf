//! Running one node.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::Value;
use tracing::Instrument;

use super::{Layout, items::Items};
use crate::{
    applier::{Applied, Applier, Members, gather_briefly, name_clash},
    block::{
        builder::datum,
        graph::{Objects, Reached, Retain, Run, Sighting, Spec, Work},
        needs::Datum,
        schedule::State,
        scope::{Call, Position},
    },
    manage::{Desired, Options},
    object::{RawObject, json::map_at, mark::join},
    planner::{Intent, Ownership},
    status::Readiness,
    step::{Context, Error, Outcome, Result, View},
};

/// What came of one node. The default is a node that is off, or did not run.
#[derive(Clone, Default)]
pub(super) struct Ran {
    pub(super) readiness: Option<Readiness>,
    pub(super) value: Option<Datum>,
    pub(super) objects: Vec<RawObject>,
    /// Whether it ran, and all that it leaves behind has its desired form.
    pub(super) is_fresh: bool,
    /// Whether it did not run, and has never left anything behind.
    pub(super) is_bare: bool,
    /// Whether it is a mount that was given no input.
    pub(super) has_no_input: bool,
    /// Whether a change to it waits for the turn of the item that it is in.
    pub(super) is_outdated: bool,
    pub(super) items: Option<Arc<Items>>,
    pub(super) waits: Option<Box<Waits>>,
    pub(super) outcome: Outcome,
    pub(super) error: Option<Error>,
}

/// A node's waits for names that other nodes have.
#[derive(Clone)]
pub(super) struct Waits {
    /// The paths that wait. While some have no object, only those count: the node has no value whatever the others do.
    pub(super) paths: Vec<String>,
    pub(super) why: String,
    /// What it comes to if those cannot run without it.
    pub(super) if_needed: Result<Readiness>,
}

impl Ran {
    pub(super) fn ready(value: Datum) -> Self {
        Self::with(Ok(value), Readiness::Ready)
    }

    /// A node without a value is waiting, for the reason given in its place.
    fn with(value: Result<Datum, String>, readiness: Readiness) -> Self {
        let readiness = Some(value.as_ref().map_or_else(Readiness::waiting, |_| readiness));
        Self { readiness, is_fresh: value.is_ok(), value: value.ok(), ..Self::default() }
    }

    pub(super) fn failed(error: Error) -> Self {
        Self { readiness: Some(Readiness::failed(error.message())), error: Some(error), ..Self::default() }
    }

    /// A node that waits for a name may count as ready for what needs it, but never for the owner.
    pub(super) fn while_waiting(self, readiness: Readiness, why: &str) -> Self {
        let wait = if readiness == Readiness::Ready { Outcome::wait(why) } else { Outcome::done() };
        Self { readiness: Some(readiness), outcome: self.outcome.and(wait), ..self }
    }

    pub(super) fn state(&self) -> State {
        match (&self.readiness, &self.value) {
            (None, _) => State::Off,
            (Some(_), None) => State::Empty,
            (Some(Readiness::Ready), Some(_)) => State::Ready,
            (Some(_), Some(_)) => State::Exists,
        }
    }
}

/// A node, and the values that it is run with.
pub(super) struct Job<'a> {
    pub(super) cx: &'a Context,
    pub(super) layout: &'a Layout,
    pub(super) applier: &'a Applier<'a>,
    pub(super) index: usize,
    /// The input of its own block, and those of the mounters that override it, by the index of their node.
    pub(super) inputs: BTreeMap<usize, Datum>,
    pub(super) data: Vec<Option<Datum>>,
    /// Whether its objects are created and repaired, but not changed.
    pub(super) awaits_turn: bool,
    /// The version of its object with which every consumer of it is written and ready.
    pub(super) rolled_out: Option<String>,
}

impl Job<'_> {
    pub(super) fn node(&self) -> &Spec {
        &self.layout.graph.nodes[self.index]
    }

    fn input(&self, index: usize) -> Result<&Datum> {
        self.inputs.get(&index).ok_or_else(|| Error::transient("the input of the block is missing"))
    }

    fn call(&self, position: Position) -> Result<Call> {
        Ok(Call {
            position,
            input: self.input(self.node().edges[0].to)?.clone(),
            data: self.data.clone().into_iter(),
        })
    }

    pub(super) fn plain_call(&self) -> Result<Call> {
        self.call(self.layout.position(self.index, self.cx.showing(Vec::new())))
    }

    /// The name that the outermost mounter with an opinion gives the node's object.
    pub(super) fn renamed(&self) -> Result<Option<String>> {
        let mut renames = self.node().objects().into_iter().flat_map(|objects| &objects.renames);
        renames.try_fold(None, |inner, (input, name)| Ok(name(self.input(*input)?)?.or(inner)))
    }

    pub(super) async fn run(&self) -> Ran {
        let path = &*self.node().path;
        let span = tracing::info_span!("node", otel.name = path, path);
        self.work().instrument(span).await.unwrap_or_else(Ran::failed)
    }

    async fn work(&self) -> Result<Ran> {
        match &self.node().work {
            Work::Input { run, .. } => Ok(run(self.plain_call()?)
                .await?
                .map_or(Ran { has_no_input: true, ..Ran::default() }, Ran::ready)),
            Work::Value(run) => run(self.plain_call()?).await.map(Ran::ready),
            Work::Observe(run) => {
                let Sighting { value, objects } = run(self.plain_call()?).await?;
                let each = objects
                    .iter()
                    .map(|object| Ok(self.node().judge(object, Readiness::of_observed)?.about(object)));
                let readiness = Readiness::worst(each.collect::<Result<Vec<_>>>()?);
                Ok(Ran { objects, ..Ran::with(value, readiness) })
            }
            Work::Object(objects, run) => {
                let options = self.options(objects);
                let ran = Box::pin(self.object(objects, &options, run)).await;
                self.applier.keep_state(&self.node().path);
                Ok(Ran { is_outdated: was_postponed(&options), ..ran? })
            }
            Work::Set(objects, run) => {
                let options = self.options(objects);
                let ran = Box::pin(self.set(objects, &options, run)).await.unwrap_or_else(Ran::failed);
                self.applier.keep_state(&self.node().path);
                Ok(Ran { is_outdated: was_postponed(&options), ..ran })
            }
            Work::External { reconcile, is_in_cluster, .. } => {
                self.applier.reserve_external(&self.node().path).await?;
                if !is_in_cluster && self.cx.skips_in_plan(&self.node().path) {
                    return Ok(Ran::with(Err("a plan does not run it".into()), Readiness::Ready));
                }
                self.reach(reconcile).await
            }
            Work::Action(run, _) => self.reach(run).await,
            Work::Each(template) => self.each(template).await,
        }
    }

    async fn reach(&self, run: &Run<Reached>) -> Result<Ran> {
        let Reached { value, outcome } = run(self.plain_call()?).await?;
        Ok(Ran { outcome, ..Ran::with(value, Readiness::Ready) })
    }

    fn options<'o>(&self, objects: &'o Objects) -> Cow<'o, Options> {
        let mut options = Cow::Borrowed(&objects.options);
        if self.awaits_turn {
            options.to_mut().postponed = Some(Arc::new(AtomicBool::new(false)));
        }
        options
    }

    pub(super) fn retains(&self) -> Result<bool> {
        match self.node().objects().and_then(|objects| objects.retain.as_ref()) {
            None => Ok(false),
            Some(Retain::Always) => Ok(true),
            Some(Retain::If(test)) => test(self.input(self.node().edges[0].to)?),
        }
    }

    fn intent<'s>(&'s self, objects: &'s Objects) -> Result<Intent<'s>> {
        let (path, order, retain) = (&self.node().path, self.layout.orders[self.index], self.retains()?);
        Ok(Intent { kind: &objects.kind, path, order, ownership: Ownership::WhereLegal, retain })
    }

    fn transform(&self, objects: &Objects, desired: &mut Desired<Value>) -> Result {
        let Desired::Object(desired) = desired else { return Ok(()) };
        objects
            .transforms
            .iter()
            .try_for_each(|(input, transform)| transform(self.input(*input)?, &objects.kind, desired))
    }

    async fn object(&self, objects: &Objects, options: &Options, run: &Run<Desired<Value>>) -> Result<Ran> {
        let renamed = &self.renamed()?;
        let render = |view: Arc<View>, original_path: String| async move {
            let position = Position {
                original_path,
                renamed: renamed.clone(),
                rolled_out: self.rolled_out.clone(),
                ..self.layout.position(self.index, view)
            };
            let mut desired = run(self.call(position)?).await?;
            if let (Desired::Object(desired), Some(name)) = (&mut desired, renamed) {
                map_at(desired, &["metadata"]).insert("name".into(), name.as_str().into());
            }
            self.transform(objects, &mut desired).map(|()| desired)
        };
        let applied = self.applier.apply(self.intent(objects)?, options, render).await?;
        if matches!(applied, Applied::Absent) {
            return Ok(Ran::default());
        }
        self.summarise(vec![(String::new(), applied)], |mut stored| {
            stored.pop().map_or_else(|| datum(()), |(_, object)| datum(object))
        })
    }

    async fn set(&self, objects: &Objects, options: &Options, run: &Run<Members>) -> Result<Ran> {
        let render = |view: Arc<View>, original_path: String| async move {
            let mut members =
                run(self.call(Position { original_path, ..self.layout.position(self.index, view) })?).await?;
            members.iter_mut().try_for_each(|(_, desired)| self.transform(objects, desired)).map(|()| members)
        };
        let members = self.applier.apply_set(self.intent(objects)?, options, render).await?;
        gather_briefly(
            members
                .iter()
                .map(|(_, applied)| applied.as_ref().map(|_| Outcome::done()).map_err(Clone::clone)),
        )?;
        self.summarise(
            members.into_iter().filter_map(|(id, applied)| Some((id, applied.ok()?))).collect(),
            datum,
        )
    }

    /// The node that has the name that a member waits for.
    fn awaited(&self, id: &str, applied: &Applied) -> Option<usize> {
        let Applied::Held { .. } = applied else { return None };
        self.layout.node_at(self.cx.pass.names.lock().awaited_by(&self.path_of(id))?)
    }

    fn path_of(&self, id: &str) -> String {
        if id.is_empty() { self.node().path.clone() } else { join(&self.node().path, id) }
    }

    /// `is_needed_by` says whether a node cannot run until this one is ready.
    fn readiness(
        &self,
        members: &[(String, Applied)],
        is_needed_by: impl Fn(usize) -> bool,
    ) -> Result<Readiness> {
        let judge = |object: &RawObject| self.node().judge(object, Readiness::of);
        let each = members.iter().map(|(id, applied)| match applied {
            Applied::Held { live, why, .. } if self.awaited(id, applied).is_some_and(&is_needed_by) => {
                // The node that has the name can give it up only if it runs, so it runs on the object that this one has.
                let clash =
                    || name_clash(format_args!("{why}, and that cannot run without it. Free the name first"));
                let live = live.as_ref().ok_or_else(clash)?;
                Ok(match judge(live)?.about(live) {
                    Readiness::Ready => Readiness::Ready,
                    Readiness::Waiting(state) => Readiness::Waiting(format!("{state}; and {why}")),
                    Readiness::Failed(state) => Readiness::Failed(format!("{state}; and {why}")),
                })
            }
            _ => applied.readiness(judge),
        });
        Ok(Readiness::worst(each.collect::<Result<Vec<_>>>()?))
    }

    fn waits(&self, members: &[(String, Applied)]) -> Option<Box<Waits>> {
        let waiting = members.iter().filter_map(|(id, applied)| match applied {
            Applied::Held { live, why, .. } => self.awaited(id, applied).map(|_| (id, live.is_none(), why)),
            _ => None,
        });
        let mut waiting = Vec::from_iter(waiting);
        if waiting.iter().any(|(_, is_bare, _)| *is_bare) {
            waiting.retain(|(_, is_bare, _)| *is_bare);
        }
        Some(Box::new(Waits {
            why: waiting.first()?.2.to_string(),
            paths: waiting.iter().map(|(id, ..)| self.path_of(id)).collect(),
            if_needed: self.readiness(members, |_| true),
        }))
    }

    /// A node has a value if all of its objects exist, even one that was held back.
    fn summarise(
        &self,
        members: Vec<(String, Applied)>,
        value: impl FnOnce(Vec<(String, RawObject)>) -> Datum,
    ) -> Result<Ran> {
        let readiness = self.readiness(&members, |holder| self.layout.needs(holder, self.index))?;
        let (waits, ran) = (self.waits(&members), Ran { is_fresh: true, ..Ran::default() });
        let mut ran = match &waits {
            Some(waits) => ran.while_waiting(readiness, &waits.why),
            None => Ran { readiness: Some(readiness), ..ran },
        };
        ran.waits = waits;
        let mut existing = Some(Vec::new());
        for (id, applied) in members.into_iter().filter(|(_, applied)| !matches!(applied, Applied::Absent)) {
            ran.objects.extend(applied.object().cloned());
            let object = applied.object().filter(|object| !object.is_terminating());
            existing = existing.zip(object).map(|(mut all, object)| {
                all.push((id, object.clone()));
                all
            });
            if let Applied::Held { outcome, .. } = applied {
                (ran.is_fresh, ran.outcome) = (false, ran.outcome.and(outcome));
            }
        }
        ran.value = existing.map(value);
        Ok(ran)
    }
}

fn was_postponed(options: &Options) -> bool {
    options.postponed.as_ref().is_some_and(|postponed| postponed.load(Ordering::Relaxed))
}
