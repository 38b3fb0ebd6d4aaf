use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::needs::{Data, Datum};
use crate::{
    object::{Kind, digest, mark::Mark, marks, name},
    step::{Error, Result, View},
};

/// What a node knows: its block's input, its name, and its owner.
///
/// It dereferences to a [`View`], which gives the owner's metadata, the operator's values, the node's
/// [live](View::live) object, and tracked reads.
pub struct Scope<I> {
    input: Arc<I>,
    position: Position,
}

opaque_debug!(Scope<I>);

/// Where a node is, in one pass.
pub(super) struct Position {
    pub(super) view: Arc<View>,
    pub(super) path: String,
    /// The path that its default name and selector come from.
    pub(super) original_path: String,
    pub(super) kind: Option<Kind>,
    pub(super) renamed: Option<String>,
}

/// All that a node's function is called with, before its types are restored.
pub(super) struct Call {
    pub(super) position: Position,
    pub(super) input: Datum,
    pub(super) data: Data,
}

impl<I: Send + Sync + 'static> Scope<I> {
    pub(super) fn new(position: Position, input: Datum) -> Result<Self> {
        let input =
            input.downcast().map_err(|_| Error::terminal("the block was given an input of another type"))?;
        Ok(Self { input, position })
    }
}

impl<I> Scope<I> {
    /// The input of the node's block.
    pub fn input(&self) -> &I {
        &self.input
    }

    /// The node's path in the operator's tree, such as `cache/config`.
    pub fn path(&self) -> &str {
        &self.position.path
    }

    /// The name that the node's object gets unless its function sets one: `<owner>-<path joined by ->`, made valid
    /// for the kind, or what the mounter has renamed it to.
    pub fn name(&self) -> String {
        let Position { view, original_path, kind, renamed, .. } = &self.position;
        let kind = kind.clone().unwrap_or_else(|| Kind::new("", ""));
        renamed.clone().unwrap_or_else(|| name::default_name(&kind, view.0.key().name(), original_path))
    }

    /// The owner's namespace.
    pub fn namespace(&self) -> Option<&str> {
        self.position.view.0.key().namespace()
    }

    /// The owner's kind.
    pub fn owner_kind(&self) -> &Kind {
        self.position.view.0.owner_kind()
    }

    /// Labels for the node's Pods, unique to the owner's kind and name and to the node's path. They do not depend
    /// on the owner's UID, so they survive a restore.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let parts = [
            &Mark::kind_text(self.owner_kind()),
            self.position.view.0.key().name(),
            &self.position.original_path,
        ];
        [(marks::INSTANCE_LABEL.into(), digest::of_parts(&parts, 32))].into()
    }

    /// Selects what has [`labels`](Self::labels).
    pub fn selector(&self) -> LabelSelector {
        LabelSelector { match_labels: Some(self.labels()), match_expressions: None }
    }

    /// `length` random letters and digits, fit for a password. Store them with [`Keys::keep`](super::Keys::keep).
    pub fn random_text(&self, length: usize) -> String {
        self.position.view.0.random_text(length)
    }
}

impl<I> Deref for Scope<I> {
    type Target = View;

    fn deref(&self) -> &View {
        &self.position.view
    }
}
