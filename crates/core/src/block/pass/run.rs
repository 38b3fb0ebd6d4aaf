//! Running one node.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use tracing::Instrument;

use super::Layout;
use crate::{
    block::{
        builder::datum,
        graph::{Objects, Reached, Run, Sighting, Spec, Work},
        needs::Datum,
        schedule::State,
        scope::{Call, Place},
    },
    inventory::{Keeper, Kept, Members, Ownership, Slot, Usage, gather_briefly},
    manage::Desired,
    object::{RawObject, json::map_at},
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
    pub(super) outcome: Outcome,
    pub(super) error: Option<Error>,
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

    fn failed(error: Error) -> Self {
        Self { readiness: Some(Readiness::failed(error.message())), error: Some(error), ..Self::default() }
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
    pub(super) keeper: &'a Keeper<'a>,
    pub(super) index: usize,
    /// The input of its own block, and those of the mounters that override it, by the index of their node.
    pub(super) inputs: BTreeMap<usize, Datum>,
    pub(super) data: Vec<Option<Datum>>,
}

type UsageOf<'a> = &'a (dyn Fn(&str) -> Usage + Sync);

impl Job<'_> {
    fn node(&self) -> &Spec {
        &self.layout.graph.nodes[self.index]
    }

    fn input(&self, index: usize) -> Result<&Datum> {
        self.inputs.get(&index).ok_or_else(|| Error::transient("the input of the block is missing"))
    }

    fn call(&self, place: Place) -> Result<Call> {
        Ok(Call {
            place,
            input: self.input(self.node().edges[0].to)?.clone(),
            data: self.data.clone().into_iter(),
        })
    }

    fn plain_call(&self) -> Result<Call> {
        self.call(self.layout.place(self.index, self.cx.showing(Vec::new())))
    }

    /// The name that the outermost mounter with an opinion gives the node's object.
    pub(super) fn renamed(&self) -> Result<Option<String>> {
        let mut renames = self.node().objects().into_iter().flat_map(|objects| &objects.renames);
        renames.try_fold(None, |inner, (input, name)| Ok(name(self.input(*input)?)?.or(inner)))
    }

    pub(super) async fn run(&self, usage: UsageOf<'_>) -> Ran {
        let path = &*self.node().path;
        let span = tracing::info_span!("node", otel.name = path, path);
        self.work(usage).instrument(span).await.unwrap_or_else(Ran::failed)
    }

    async fn work(&self, usage: UsageOf<'_>) -> Result<Ran> {
        match &self.node().work {
            Work::Input { run, .. } => Ok(run(self.plain_call()?).await?.map(Ran::ready).unwrap_or_default()),
            Work::Value(run) => run(self.plain_call()?).await.map(Ran::ready),
            Work::Observe(run) => {
                let Sighting { value, objects } = run(self.plain_call()?).await?;
                let each = objects
                    .iter()
                    .map(|object| Ok(self.judge(object, Readiness::of_observed)?.about(object)));
                let readiness = Readiness::worst(each.collect::<Result<Vec<_>>>()?);
                Ok(Ran { objects, ..Ran::with(value, readiness) })
            }
            Work::Object(objects, run) => Box::pin(self.object(objects, run, usage)).await,
            Work::Set(objects, run) => Box::pin(self.set(objects, run, usage)).await,
            Work::External { reconcile, .. } => {
                self.keeper.reserve_external(&self.node().path).await?;
                if self.cx.skips_in_plan(&self.node().path) {
                    return Ok(Ran::with(Err("a plan does not run it".into()), Readiness::Ready));
                }
                let Reached { value, outcome } = reconcile(self.plain_call()?).await?;
                Ok(Ran { outcome, ..Ran::with(value, Readiness::Ready) })
            }
        }
    }

    fn judge(&self, object: &RawObject, built_in: fn(&RawObject) -> Readiness) -> Result<Readiness> {
        let rule = self.node().ready.as_ref().filter(|_| !object.is_terminating());
        rule.map_or_else(|| Ok(built_in(object)), |rule| rule(object))
    }

    pub(super) fn retains(&self) -> Result<bool> {
        let retain = self.node().objects().and_then(|objects| objects.retain.as_ref());
        retain.map_or(Ok(false), |retain| retain(self.input(self.node().edges[0].to)?))
    }

    fn slot<'s>(&'s self, objects: &'s Objects, usage: UsageOf<'s>) -> Result<Slot<'s>> {
        let ownership = if self.retains()? { Ownership::Retained } else { Ownership::WhereLegal };
        let (kind, options, order) = (&objects.kind, &objects.options, self.layout.orders[self.index]);
        Ok(Slot { kind, path: &self.node().path, order, ownership, options, usage })
    }

    fn transform(&self, objects: &Objects, desired: &mut Desired<Value>) -> Result {
        let Desired::Object(desired) = desired else { return Ok(()) };
        objects
            .transforms
            .iter()
            .try_for_each(|(input, transform)| transform(self.input(*input)?, &objects.kind, desired))
    }

    async fn object(&self, objects: &Objects, run: &Run<Desired<Value>>, usage: UsageOf<'_>) -> Result<Ran> {
        let renamed = &self.renamed()?;
        let render = |view: Arc<View>, born: String| async move {
            let place = Place { born, renamed: renamed.clone(), ..self.layout.place(self.index, view) };
            let mut desired = run(self.call(place)?).await?;
            if let (Desired::Object(desired), Some(name)) = (&mut desired, renamed) {
                map_at(desired, &["metadata"]).insert("name".into(), name.as_str().into());
            }
            self.transform(objects, &mut desired).map(|()| desired)
        };
        let kept = self.keeper.keep(&self.slot(objects, usage)?, render).await?;
        if matches!(kept, Kept::Absent) {
            return Ok(Ran::default());
        }
        self.summarise(vec![(String::new(), kept)], |mut stored| {
            stored.pop().map_or_else(|| datum(()), |(_, object)| datum(object))
        })
    }

    async fn set(&self, objects: &Objects, run: &Run<Members>, usage: UsageOf<'_>) -> Result<Ran> {
        let render = |view: Arc<View>, born: String| async move {
            let mut members = run(self.call(Place { born, ..self.layout.place(self.index, view) })?).await?;
            members.iter_mut().try_for_each(|(_, desired)| self.transform(objects, desired)).map(|()| members)
        };
        let members = self.keeper.keep_set(&self.slot(objects, usage)?, render).await?;
        gather_briefly(
            members.iter().map(|(_, kept)| kept.as_ref().map(|_| Outcome::done()).map_err(Clone::clone)),
        )?;
        self.summarise(members.into_iter().filter_map(|(id, kept)| Some((id, kept.ok()?))).collect(), datum)
    }

    /// A node has a value if all of its objects exist, even one that was held back.
    fn summarise(
        &self,
        members: Vec<(String, Kept)>,
        value: impl FnOnce(Vec<(String, RawObject)>) -> Datum,
    ) -> Result<Ran> {
        let each = members.iter().map(|(_, kept)| kept.readiness(|object| self.judge(object, Readiness::of)));
        let readiness = Some(Readiness::worst(each.collect::<Result<Vec<_>>>()?));
        let mut ran = Ran { readiness, is_fresh: true, ..Ran::default() };
        let mut existing = Some(Vec::new());
        for (id, kept) in members.into_iter().filter(|(_, kept)| !matches!(kept, Kept::Absent)) {
            ran.objects.extend(kept.object().cloned());
            let object = kept.object().filter(|object| !object.is_terminating());
            existing = existing.zip(object).map(|(mut all, object)| {
                all.push((id, object.clone()));
                all
            });
            if let Kept::Held { outcome, .. } = kept {
                (ran.is_fresh, ran.outcome) = (false, ran.outcome.and(outcome));
            }
        }
        ran.value = existing.map(value);
        Ok(ran)
    }
}
