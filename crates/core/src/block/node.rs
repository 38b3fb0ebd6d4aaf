use std::{marker::PhantomData, sync::Arc};

use super::{
    Builder, Needs, Optional, Ref,
    graph::{Graph, OfInput, Retain, Spec},
    needs::{Links, Reader, downcast},
    overrides::override_methods,
};
use crate::{
    manage::{Options, option_methods},
    object::Object,
    status::Readiness,
};

/// A node that has just been added: its [handle](Ref), and the place to hang its options. It is `Copy`.
///
/// `I` is the block's input, `T` the node's value, and `K` says which options it has.
pub struct Node<'b, I, T, K> {
    builder: &'b Builder<I>,
    index: usize,
    handle: Ref<T>,
    sort: PhantomData<K>,
}

opaque_debug!(Node<'b, I, T, K>);

/// Marks a [`Node`] that writes objects of type `T`.
pub struct Managed<T>(PhantomData<T>);

opaque_debug!(Managed<T>);
/// Marks a [`Node`] that watches someone else's objects of type `T`.
pub struct Observed<T>(PhantomData<T>);

opaque_debug!(Observed<T>);
/// Marks a [`Node`] that is a nested block.
#[derive(Debug)]
pub struct Mounted(());
/// Marks a [`Node`] with no options of its own.
#[derive(Debug)]
pub struct Plain(());

pub(super) fn of_input<I: 'static, R>(function: impl Fn(&I) -> R + Send + Sync + 'static) -> OfInput<R> {
    Arc::new(move |input| downcast(input).map(&function))
}

impl<'b, I: 'static, T, K> Node<'b, I, T, K> {
    pub(super) fn new(builder: &'b Builder<I>, index: usize, handle: Ref<T>) -> Self {
        Self { builder, index, handle, sort: PhantomData }
    }

    pub(super) fn edit(self, change: impl FnOnce(&mut Spec)) -> Self {
        change(&mut self.builder.graph.borrow_mut().nodes[self.index]);
        self
    }

    /// Its handle, to keep in a struct of your own. Wherever a handle is needed, the node itself will do.
    pub fn handle(self) -> Ref<T> {
        self.handle
    }

    /// See [`Ref::optional`].
    pub fn optional(self) -> Optional<T> {
        self.handle.optional()
    }

    /// See [`Ref::existing`].
    pub fn existing(self) -> Ref<T> {
        self.handle.existing()
    }

    /// See [`Ref::order_only`].
    pub fn order_only(self) -> Ref<()> {
        self.handle.order_only()
    }

    /// The node is on only while `test` holds. When it is off, it and whatever requires it are removed, dependents
    /// first.
    pub fn when(self, test: impl Fn(&I) -> bool + Send + Sync + 'static) -> Self {
        self.edit(|spec| spec.switches.push(of_input(test)))
    }

    /// Says that the node's function reads this kind, for the operator's RBAC.
    pub fn reads<R: Object>(self) -> Self {
        self.edit(|spec| spec.describe.push(Box::new(|setup| setup.reads::<R>())))
    }

    fn judge<O: Object>(self, rule: impl Fn(&O) -> Readiness + Send + Sync + 'static) -> Self {
        self.edit(|spec| spec.ready = Some(Box::new(move |object| Ok(rule(&object.decode()?)))))
    }
}

impl<I: 'static, T, O: Object> Node<'_, I, T, Managed<O>> {
    fn options(&mut self, change: impl FnOnce(&mut Options)) {
        self.edit(|spec| _ = spec.objects_mut().map(|objects| change(&mut objects.options)));
    }

    /// Replaces the [built-in readiness rule](Readiness::of).
    pub fn ready_when(self, rule: impl Fn(&O) -> Readiness + Send + Sync + 'static) -> Self {
        self.judge(rule)
    }

    /// While `test` holds, the object has no owner reference, and teardown releases it instead of deleting it. Only
    /// the same controller, owner kind, namespace, name and path adopts it again.
    pub fn retain_if(self, test: impl Fn(&I) -> bool + Send + Sync + 'static) -> Self {
        self.edit(|spec| {
            _ = spec.objects_mut().map(|objects| objects.retain = Some(Retain::If(of_input(test))))
        })
    }

    /// As [`retain_if`](Self::retain_if), always.
    pub fn retain(self) -> Self {
        self.edit(|spec| _ = spec.objects_mut().map(|objects| objects.retain = Some(Retain::Always)))
    }

    option_methods!(O);
}

impl<I: 'static, T, O: Object> Node<'_, I, T, Observed<O>> {
    /// Replaces the [built-in readiness rule](Readiness::of), for each object.
    pub fn ready_when(self, rule: impl Fn(&O) -> Readiness + Send + Sync + 'static) -> Self {
        self.judge(rule)
    }
}

impl<I: 'static, T> Node<'_, I, T, Mounted> {
    fn overriding(self, change: impl FnOnce(&mut Graph, usize)) -> Self {
        change(&mut self.builder.graph.borrow_mut(), self.index);
        self
    }

    override_methods!(I);
}

impl<I, T, K> Clone for Node<'_, I, T, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, T, K> Copy for Node<'_, I, T, K> {}

impl<I, T, K> From<Node<'_, I, T, K>> for Ref<T> {
    fn from(node: Node<'_, I, T, K>) -> Self {
        node.handle
    }
}

impl<I, T: Send + 'static, K> Needs for Node<'_, I, T, K> {
    type Values = T;

    fn wire(self, links: &mut Links) -> Reader<T> {
        self.handle.wire(links)
    }
}
