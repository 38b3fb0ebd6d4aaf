//! The mounter's last word: renaming and transforming the objects of a mounted block.

use std::sync::Arc;

use serde_json::Value;

use super::{
    graph::{Graph, OfInput, Spec, Transform, Work},
    needs::downcast,
};
use crate::{
    manage::to_json,
    object::{Kind, Object, json::merge_diff, mark::join},
    step::Error,
};

impl Graph {
    pub(super) fn rename(&mut self, mount: usize, path: &str, name: OfInput<Option<String>>) {
        let (input, wanted) = (self.nodes[mount].edges[0].to, join(&self.nodes[mount].path, path));
        let found = self.inside(mount).find(|node| node.path == wanted);
        match found.map(|node| &mut node.work) {
            Some(Work::Object(objects, _)) => objects.renames.push((input, name)),
            _ => self.unknown(mount, format!("cannot rename {path:?}: no node of one object has that path")),
        }
    }

    /// Adds `transform` to the nodes of `kind` at `path`. Either may be left open.
    pub(super) fn transform(
        &mut self,
        mount: usize,
        path: Option<&str>,
        kind: Option<Kind>,
        transform: &Transform,
    ) {
        let (input, wanted) =
            (self.nodes[mount].edges[0].to, path.map(|path| join(&self.nodes[mount].path, path)));
        let at_path =
            self.inside(mount).filter(|node| wanted.as_ref().is_none_or(|wanted| node.path == *wanted));
        let of_kind = at_path
            .filter_map(Spec::objects_mut)
            .filter(|objects| kind.as_ref().is_none_or(|kind| objects.kind == *kind));
        let count = of_kind.map(|objects| objects.transforms.push((input, transform.clone()))).count();
        if let (0, Some(path), Some(kind)) = (count, path, kind) {
            self.unknown(mount, format!("cannot transform {path:?}: no node of kind {kind} has that path"));
        }
    }

    fn inside(&mut self, mount: usize) -> impl Iterator<Item = &mut Spec> {
        let span = self.nodes[mount].span();
        self.nodes[mount + 1..=mount + span].iter_mut().filter(|node| node.objects().is_some())
    }

    fn unknown(&mut self, mount: usize, fault: String) {
        let prefix = join(&self.nodes[mount].path, "");
        let paths: Vec<_> =
            self.inside(mount).filter_map(|node| node.path.strip_prefix(&prefix).map(String::from)).collect();
        self.faults.push((mount, format!("{fault} (the block has: {})", paths.join(", "))));
    }
}

pub(super) fn typed<I: 'static, T: Object>(
    transform: impl Fn(&I, &mut T) + Send + Sync + 'static,
) -> Transform {
    Arc::new(move |input, kind, desired| {
        let unreadable =
            |_| Error::terminal(format!("an earlier transform left something that is not a {}", kind.name()));
        let mut object = T::deserialize(&*desired).map_err(unreadable)?;
        let before = to_json(&object)?;
        transform(downcast(input)?, &mut object);
        // Only its changes are taken, so what an earlier transform added in JSON survives.
        merge_diff(&before, &to_json(&object)?)
            .iter()
            .for_each(|changes| json_patch::merge(desired, changes));
        Ok(())
    })
}

pub(super) fn untyped<I: 'static>(
    transform: impl Fn(&I, &Kind, &mut Value) + Send + Sync + 'static,
) -> Transform {
    Arc::new(move |input, kind, desired| downcast(input).map(|input| transform(input, kind, desired)))
}

/// The overrides of a mount whose mounter has an `$I`. The type needs `fn overriding(self, change: impl FnOnce(&mut
/// Graph, usize)) -> Self`.
macro_rules! override_methods {
    ($I:ident) => {
        /// Names the object of the node at `path`, which is relative to the block. `None` leaves its name alone.
        ///
        /// An outer mount's name wins over an inner one's. A path that the block does not have fails set-up.
        pub fn rename<R: Into<Option<String>>>(
            self,
            path: &str,
            name: impl Fn(&$I) -> R + Send + Sync + 'static,
        ) -> Self {
            let name = $crate::block::node::of_input(move |input| name(input).into());
            self.overriding(|graph, mount| graph.rename(mount, path, name))
        }

        /// Changes the desired object of the node at `path`, after its own function and any inner mount have.
        pub fn transform<R: $crate::Object>(
            self,
            path: &str,
            transform: impl Fn(&$I, &mut R) + Send + Sync + 'static,
        ) -> Self {
            let (kind, transform) = ($crate::Kind::of::<R>(), $crate::block::overrides::typed(transform));
            self.overriding(|graph, mount| graph.transform(mount, Some(path), Some(kind), &transform))
        }

        /// As [`transform`](Self::transform), for every object of one kind: to add tolerations, say.
        pub fn transform_each<R: $crate::Object>(
            self,
            transform: impl Fn(&$I, &mut R) + Send + Sync + 'static,
        ) -> Self {
            let (kind, transform) = ($crate::Kind::of::<R>(), $crate::block::overrides::typed(transform));
            self.overriding(|graph, mount| graph.transform(mount, None, Some(kind), &transform))
        }

        /// As [`transform`](Self::transform), for every object of the block, as JSON: to add labels, say.
        pub fn transform_all(
            self,
            transform: impl Fn(&$I, &$crate::Kind, &mut serde_json::Value) + Send + Sync + 'static,
        ) -> Self {
            let transform = $crate::block::overrides::untyped(transform);
            self.overriding(|graph, mount| graph.transform(mount, None, None, &transform))
        }
    };
}
pub(super) use override_methods;
