//! A block with its types erased and its nested blocks flattened.
//!
//! A mount is a run of nodes: its input, the nodes of its block, and its output. Every edge points backwards.

use std::{panic::Location, sync::Arc};

use futures::future::BoxFuture;
use serde_json::Value;

use super::{
    needs::Datum,
    schedule::{Edge, Vertex},
    scope::Call,
};
use crate::{
    applier::Members,
    manage::{Desired, Options},
    object::{Kind, Object, RawObject, mark::join},
    status::Readiness,
    step::{Outcome, Result, Setup},
};

pub(super) type Run<R> = Box<dyn Fn(Call) -> BoxFuture<'static, Result<R>> + Send + Sync>;
/// A function of the input of some block.
pub(super) type OfInput<R> = Arc<dyn Fn(&Datum) -> Result<R> + Send + Sync>;
pub(super) type Rule = Box<dyn Fn(&RawObject) -> Result<Readiness> + Send + Sync>;
pub(super) type Transform = Arc<dyn Fn(&Datum, &Kind, &mut Value) -> Result + Send + Sync>;
type Describe = Box<dyn Fn(&mut Setup<'_>) + Send + Sync>;

#[derive(Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Spec>,
    /// Faults found while building, each with the index of its node. Set-up reports them.
    pub(super) faults: Vec<(usize, String)>,
}

/// One node.
pub(super) struct Spec {
    /// None for an output, and for the input of a mount that adds nothing to the path.
    pub(super) name: Option<String>,
    pub(super) path: String,
    pub(super) made: &'static Location<'static>,
    /// The first points to the input of the node's own block. Those whose values it reads follow.
    pub(super) edges: Vec<Edge>,
    pub(super) switches: Vec<OfInput<bool>>,
    pub(super) ready: Option<Rule>,
    pub(super) describe: Vec<Describe>,
    pub(super) work: Work,
}

pub(super) enum Work {
    /// Gives a nested block its input, or switches it off. Its output is `span` nodes further on.
    Input {
        run: Run<Option<Datum>>,
        span: usize,
        label: &'static str,
    },
    Value(Run<Datum>),
    Observe(Run<Sighting>),
    Object(Box<Objects>, Run<Desired<Value>>),
    Set(Box<Objects>, Run<Members>),
    External {
        reconcile: Run<Reached>,
        clean_up: Run<Outcome>,
    },
}

/// What an observed node found.
pub(super) struct Sighting {
    /// Its value, or why it has none.
    pub(super) value: Result<Datum, String>,
    pub(super) objects: Vec<RawObject>,
}

/// How far an external node has come.
pub(super) struct Reached {
    pub(super) value: Result<Datum, String>,
    pub(super) outcome: Outcome,
}

/// How the objects of a managed node are written.
pub(super) struct Objects {
    pub(super) kind: Kind,
    pub(super) plural: String,
    pub(super) options: Options,
    pub(super) retain: Option<Retain>,
    /// The mounters' overrides, innermost first, each with the index of the input that it takes.
    pub(super) renames: Vec<(usize, OfInput<Option<String>>)>,
    pub(super) transforms: Vec<(usize, Transform)>,
}

pub(super) enum Retain {
    Always,
    If(OfInput<bool>),
}

impl Objects {
    pub(super) fn of<T: Object>() -> Box<Self> {
        let (kind, plural, options) = (Kind::of::<T>(), T::plural(&()).into(), Options::default());
        Box::new(Self { kind, plural, options, retain: None, renames: Vec::new(), transforms: Vec::new() })
    }
}

impl Spec {
    pub(super) fn new(
        name: Option<&str>,
        made: &'static Location<'static>,
        edges: Vec<Edge>,
        work: Work,
    ) -> Self {
        let (path, name) = (name.unwrap_or_default().into(), name.map(String::from));
        Self { name, path, made, edges, switches: Vec::new(), ready: None, describe: Vec::new(), work }
    }

    pub(super) fn objects(&self) -> Option<&Objects> {
        match &self.work {
            Work::Object(objects, _) | Work::Set(objects, _) => Some(objects),
            _ => None,
        }
    }

    pub(super) fn objects_mut(&mut self) -> Option<&mut Objects> {
        match &mut self.work {
            Work::Object(objects, _) | Work::Set(objects, _) => Some(objects),
            _ => None,
        }
    }

    /// Whether its objects may be retained.
    pub(super) fn has_wish(&self) -> bool {
        self.objects().is_some_and(|objects| objects.retain.is_some())
    }

    /// How many nodes follow that belong to it.
    pub(super) fn span(&self) -> usize {
        if let Work::Input { span, .. } = self.work { span } else { 0 }
    }

    pub(super) fn move_under(&mut self, prefix: &str) {
        self.path = if self.path.is_empty() { prefix.into() } else { join(prefix, &self.path) };
    }
}

impl Vertex for Spec {
    fn edges(&self) -> &[Edge] {
        &self.edges
    }

    fn has_effect(&self) -> bool {
        matches!(self.work, Work::Object(..) | Work::Set(..) | Work::External { .. })
    }
}

impl Graph {
    /// A graph with only a stand-in for its input, which [`nest`](Self::nest) replaces.
    pub(super) fn new(made: &'static Location<'static>) -> Self {
        let work = Work::Input { run: Box::new(|_| Box::pin(async { Ok(None) })), span: 0, label: "" };
        Self { nodes: vec![Spec::new(None, made, Vec::new(), work)], faults: Vec::new() }
    }

    /// Appends `inner` with `input` in place of its stand-in, and returns the index of its output.
    pub(super) fn nest(&mut self, input: Spec, inner: Self) -> usize {
        let (offset, prefix) = (self.nodes.len(), input.path.clone());
        self.nodes.push(input);
        for mut node in inner.nodes.into_iter().skip(1) {
            node.move_under(&prefix);
            node.edges.iter_mut().for_each(|edge| edge.to += offset);
            if let Some(Objects { renames, transforms, .. }) = node.objects_mut() {
                renames.iter_mut().for_each(|(input, _)| *input += offset);
                transforms.iter_mut().for_each(|(input, _)| *input += offset);
            }
            self.nodes.push(node);
        }
        self.faults.extend(inner.faults.into_iter().map(|(index, fault)| (index + offset, fault)));
        self.nodes.len() - 1
    }
}
