//! Playing the controllers that the fake does not run: those of workloads, and other people's operators.

use std::{sync::Arc, time::Duration};

use kelson::{Key, Kind, Object, RawObject, port::Patch};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{Transition, tap::Tap, workload};
use crate::{Cluster, Effect, Process, cluster::accepted, simulation::World};

/// A controller that the cluster plays. Dropping this handle leaves it running.
#[derive(Debug, Clone)]
pub struct StandIn(Process);

impl StandIn {
    /// Stops it. What it was about to do is not done.
    pub fn stop(&self) {
        self.0.crash();
    }
}

impl Cluster {
    /// Gives an object the status of a ready one: a workload is rolled out, a Job is complete, a claim is bound,
    /// a Service has an address, and anything else has `Ready=True`.
    #[track_caller]
    pub fn make_ready<T: Object>(&self, key: impl Into<Key>) {
        self.judge(&Kind::of::<T>(), &key.into(), true);
    }

    /// Gives an object the status of a failed one: a Deployment has missed its deadline, a Job or Pod has failed,
    /// a claim is lost, other workloads have nothing available, and anything else has `Ready=False`.
    #[track_caller]
    pub fn make_failed<T: Object>(&self, key: impl Into<Key>) {
        self.judge(&Kind::of::<T>(), &key.into(), false);
    }

    /// From now on, makes each workload and LoadBalancer Service [ready](Self::make_ready) this long after it is
    /// created or its spec changes, unless the test has judged it first. [`settle`](Self::settle) waits for that.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Pod;
    ///
    /// let cluster = kelson_fake::Cluster::new();
    /// cluster.auto_ready(std::time::Duration::from_secs(20));
    /// cluster.apply_yaml("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}");
    /// cluster.settle();
    /// assert_eq!(cluster.ready::<Pod>("a"), "True");
    /// ```
    pub fn auto_ready(&self, delay: Duration) -> StandIn {
        let waits = |object: &RawObject| {
            let (kind, value) = (object.kind(), object.decode::<Value>().unwrap_or_default());
            workload::is_workload(kind, &value) && !workload::is_judged(kind, &value)
        };
        self.play(delay, waits, |cluster, object| cluster.judge(object.kind(), &object.key(), true))
    }

    /// From now on, plays the operator of `T`: this long after one is created or its spec changes, `set_status`
    /// edits its status. [`settle`](Self::settle) waits for that.
    pub fn stand_in<T: Object>(
        &self,
        delay: Duration,
        set_status: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> StandIn {
        let kind = Kind::of::<T>();
        self.play(
            delay,
            move |object| *object.kind() == kind,
            move |cluster, object| _ = cluster.edit_status(object.key(), &set_status),
        )
    }

    #[track_caller]
    fn judge(&self, kind: &Kind, key: &Key, ready: bool) {
        let objects = self.as_manager("stand-in").objects(kind);
        let patch = workload::status_patch(kind, &accepted(objects.get(key)), ready, self.now());
        accepted(objects.patch_status(key, Patch::Merge(patch)));
    }

    fn play(
        &self,
        delay: Duration,
        wants: impl Fn(&RawObject) -> bool + Send + Sync + 'static,
        act: impl Fn(&Self, &RawObject) + Send + Sync + 'static,
    ) -> StandIn {
        let (world, host, process) = (self.world.clone(), self.host.clone(), self.process("stand-in"));
        let (sender, mut due) = unbounded_channel();
        let (cluster, wants) = (host.name.clone(), Box::new(wants));
        let agenda = Arc::new(Agenda { world: world.clone(), cluster, delay, wants, sender });
        self.everything().iter().for_each(|object| agenda.note(object));
        world.taps.add(&agenda);
        process.spawn(async move {
            while let Some((time, object)) = due.recv().await {
                world.reach(time).await;
                Self::lend(&world, &host, |cluster| {
                    let live = cluster.objects(object.kind()).get(object.key()).ok();
                    let unchanged = |live: &RawObject| {
                        (live.uid(), live.generation()) == (object.uid(), object.generation())
                    };
                    let live = live.and_then(|live| RawObject::from_value(&live).ok()).filter(unchanged);
                    live.filter(&agenda.wants).iter().for_each(|live| act(cluster, live));
                });
            }
        });
        StandIn(process)
    }
}

/// Hands a stand-in each object that it has to deal with, and when.
struct Agenda {
    world: Arc<World>,
    cluster: String,
    delay: Duration,
    wants: Box<dyn Fn(&RawObject) -> bool + Send + Sync>,
    sender: UnboundedSender<(Duration, RawObject)>,
}

impl Agenda {
    fn note(&self, object: &RawObject) {
        let time = self.world.elapsed().saturating_add(self.delay);
        if !object.is_terminating()
            && (self.wants)(object)
            && self.sender.send((time, object.clone())).is_ok()
        {
            self.world.pulse.stay_busy(time);
        }
    }
}

impl Tap for Agenda {
    fn changed(&self, transition: &Transition) {
        let spec = |object: &RawObject| object.decode::<Value>().map(|value| value["spec"].clone()).ok();
        let object = transition.object();
        let is_news = match transition.previous() {
            Some(previous) if object.generation().is_some() => previous.generation() != object.generation(),
            Some(previous) => spec(previous) != spec(object),
            None => transition.effect() == Effect::Created,
        };
        if is_news && transition.cluster == self.cluster {
            self.note(object);
        }
    }
}
