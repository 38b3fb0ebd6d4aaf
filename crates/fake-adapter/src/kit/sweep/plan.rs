use std::{fmt, sync::Arc, time::Duration};

use kelson::{Kind, Object, Operator};

use super::{Coverage, Findings, verdict};
use crate::{Cluster, Launch, kit::state::checked_pointer};

type Action<'a> = Box<dyn Fn(&Cluster) + 'a>;

/// Plays a scenario once clean, and then once for each fault that could strike it: a crash before and after each
/// write, an edit of the owner before it, each write and read failing, each reply lost, and the watches of each kind
/// lagging or relisting.
///
/// After each [stage](Self::stage), every run must go quiet, in the state of the clean run, and stay so. What is
/// generated may differ from run to run: UIDs, names, addresses, times, secrets, and digests of these.
///
/// ```
/// use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
/// use kelson::prelude::*;
/// use kelson_fake::Sweep;
///
/// let notes = |_: &Context, _: &ServiceAccount| {
///     let mut notes = ConfigMap::default();
///     notes.metadata.generate_name = Some("notes-".into());
///     Ok(notes)
/// };
/// Sweep::new(move || Controller::new("notes", Child::new("notes", notes)).namespaces(["team"]))
///     .given(|cluster| cluster.create_namespace("team"))
///     .stage("create", |cluster| {
///         cluster.apply_yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: ann, namespace: team}}")
///     })
///     .stage("delete", |cluster| cluster.delete::<ServiceAccount>(("team", "ann")))
///     .run();
/// ```
#[must_use]
pub struct Sweep<'a> {
    pub(super) operator: Arc<dyn Fn() -> Operator + Send + Sync>,
    pub(super) launch: Box<dyn Fn(Launch) -> Launch + 'a>,
    pub(super) given: Vec<Action<'a>>,
    /// The first is the operator's start.
    pub(super) stages: Vec<Stage<'a>>,
    pub(super) ignored: Vec<(Kind, String)>,
    pub(super) patience: Duration,
    pub(super) only: Option<String>,
}

pub(super) struct Stage<'a> {
    pub(super) name: String,
    pub(super) action: Action<'a>,
    pub(super) checks: Vec<Action<'a>>,
}

impl<'a> Sweep<'a> {
    /// A sweep of the operator that `operator` makes, as for [`Cluster::run`].
    pub fn new<O: Into<Operator>>(operator: impl Fn() -> O + Send + Sync + 'static) -> Self {
        let sweep = Self {
            operator: Arc::new(move || operator().into()),
            launch: Box::new(|launch| launch),
            given: Vec::new(),
            stages: Vec::new(),
            ignored: Vec::new(),
            patience: Duration::from_secs(45),
            only: None,
        };
        sweep.stage("start", |_| ())
    }

    /// Prepares each run's new cluster, before the operator starts. Reset any state outside the cluster here.
    pub fn given<T>(mut self, prepare: impl Fn(&Cluster) -> T + 'a) -> Self {
        self.given.push(Box::new(move |cluster| _ = prepare(cluster)));
        self
    }

    /// Adds something that the user does. The sweep then lets the operator work until it is quiet.
    pub fn stage<T>(mut self, name: &str, action: impl Fn(&Cluster) -> T + 'a) -> Self {
        let action = Box::new(move |cluster: &Cluster| _ = action(cluster));
        self.stages.push(Stage { name: name.into(), action, checks: Vec::new() });
        self
    }

    /// Adds assertions that must hold in every run, once the last stage so far has gone quiet.
    pub fn expect(mut self, check: impl Fn(&Cluster) + 'a) -> Self {
        if let Some(stage) = self.stages.last_mut() {
            stage.checks.push(Box::new(check));
        }
        self
    }

    /// Sets how each run starts the operator, as in `.launch(Launch::declared_rights)`.
    pub fn launch(mut self, options: impl Fn(Launch) -> Launch + 'a) -> Self {
        self.launch = Box::new(options);
        self
    }

    /// Lets a field differ between runs, such as a count of attempts, or a secret that is meant to rotate.
    /// `pointer` is a JSON Pointer, as in `/status/attempts`. An empty one means whole objects.
    ///
    /// # Panics
    /// If it is neither empty nor starts with `/`.
    #[track_caller]
    pub fn ignore<T: Object>(mut self, pointer: &str) -> Self {
        self.ignored.push((Kind::of::<T>(), checked_pointer(pointer)));
        self
    }

    /// How much virtual time without a write ends a stage. The default is 45 s. It must be longer than the
    /// operator's first backoff, and than any requeue that it needs to finish.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Plays only the clean runs and the one with this [fault](super::Finding::fault), just as the whole sweep did.
    pub fn only(mut self, fault: &str) -> Self {
        self.only = Some(fault.into());
        self
    }

    /// Plays every run.
    ///
    /// # Panics
    /// If any goes wrong, with its fault, what went wrong and its trace.
    #[track_caller]
    pub fn run(self) -> Coverage {
        match self.try_run() {
            Ok(coverage) => coverage,
            Err(findings) => panic!("{findings}"),
        }
    }

    /// [`run`](Self::run), with what went wrong as a value.
    pub fn try_run(self) -> Result<Coverage, Findings> {
        verdict::on_this_thread(&self)
    }

    /// As [`run`](Self::run), on all cores. Each thread plays its runs with a sweep of its own from `make`, so make any
    /// state outside the cluster in there.
    #[track_caller]
    pub fn run_parallel(make: impl Fn() -> Self + Sync) -> Coverage {
        crate::cluster::accepted(Self::try_run_parallel(make))
    }

    /// [`run_parallel`](Self::run_parallel), with what went wrong as a value.
    pub fn try_run_parallel(make: impl Fn() -> Self + Sync) -> Result<Coverage, Findings> {
        verdict::on_all_cores(&make)
    }
}

impl fmt::Debug for Sweep<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages: Vec<_> = self.stages.iter().map(|stage| &stage.name).collect();
        f.debug_struct("Sweep").field("stages", &stages).finish_non_exhaustive()
    }
}
