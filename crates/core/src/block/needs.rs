//! Handles, and the ways in which a node can need them.

use std::{any::Any, fmt, panic::Location, sync::Arc};

use super::schedule::Edge;
use crate::{
    object::{Object, RawObject},
    step::{Error, Result},
};

/// The value of a node in one pass.
pub(super) type Datum = Arc<dyn Any + Send + Sync>;

/// The values of a node's edges, in order. One that is off has none.
pub(super) type Data = std::vec::IntoIter<Option<Datum>>;

pub(super) fn downcast<T: 'static>(datum: &Datum) -> Result<&T> {
    datum
        .downcast_ref()
        .ok_or_else(|| Error::terminal("a handle was used in a block that it does not belong to"))
}

pub(super) fn read_value<T: Clone + 'static>(datum: &Datum) -> Result<T> {
    downcast(datum).cloned()
}

pub(super) fn read_object<T: Object>(datum: &Datum) -> Result<T> {
    Ok(downcast::<RawObject>(datum)?.decode()?)
}

/// Where a handle points, and where it was made.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) block: u64,
    pub(super) edge: Edge,
    pub(super) made: &'static Location<'static>,
}

/// The handle of a node whose value is a `T`. A node that takes it runs once that node is ready, and is removed if
/// that node is off.
///
/// A handle exists only after its node, so a cycle cannot be written.
pub struct Ref<T> {
    pub(super) link: Link,
    pub(super) read: fn(&Datum) -> Result<T>,
}

/// A handle whose node may be off. Made by [`Ref::optional`].
pub struct Optional<T>(Ref<T>);

opaque_debug!(Optional<T>);

impl<T> Ref<T> {
    /// The consumer gets `None` while this node is off, and stays. It is rewritten before the node's objects go.
    pub fn optional(mut self) -> Optional<T> {
        self.link.edge.optional = true;
        Optional(self)
    }

    /// The consumer runs once this node's object exists, ready or not.
    #[must_use]
    pub fn existing(mut self) -> Self {
        self.link.edge.existing = true;
        self
    }

    /// The consumer comes after this node, and takes no value from it.
    pub fn order_only(mut self) -> Ref<()> {
        self.link.edge.order_only = true;
        Ref { link: self.link, read: |_| Ok(()) }
    }
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ref<T> {}

impl<T> Clone for Optional<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Optional<T> {}

impl<T> fmt::Debug for Ref<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ref({})", self.link.made)
    }
}

/// What a node needs: `()`, a handle, or a tuple, array or `Vec` of these. Its function gets values of the same
/// shape.
#[diagnostic::on_unimplemented(
    message = "a node cannot need `{Self}`",
    note = "give `()`, a handle that the builder returned, or a tuple, array or Vec of handles"
)]
pub trait Needs {
    /// What the node's function receives.
    type Values: Send + 'static;

    #[doc(hidden)]
    fn wire(self, links: &mut Links) -> Reader<Self::Values>;
}

/// Collects a node's edges. It cannot be named outside this crate, which seals [`Needs`].
#[derive(Default)]
pub struct Links(pub(super) Vec<Link>);

opaque_debug!(Links);

/// Takes a node's values off the front of its data.
pub struct Reader<V>(pub(super) Read<V>);

opaque_debug!(Reader<V>);

type Read<V> = Box<dyn Fn(&mut Data) -> Result<V> + Send + Sync>;

impl<T: Send + 'static> Needs for Optional<T> {
    type Values = Option<T>;

    fn wire(self, links: &mut Links) -> Reader<Option<T>> {
        let Ref { link, read } = self.0;
        links.0.push(link);
        Reader(Box::new(move |data| data.next().flatten().as_ref().map(read).transpose()))
    }
}

impl<T: Send + 'static> Needs for Ref<T> {
    type Values = T;

    fn wire(self, links: &mut Links) -> Reader<T> {
        let read = Optional(self).wire(links);
        Reader(Box::new(move |data| {
            read.0(data)?.ok_or_else(|| Error::transient("a value that is needed is missing"))
        }))
    }
}

impl<N: Needs> Needs for Vec<N> {
    type Values = Vec<N::Values>;

    fn wire(self, links: &mut Links) -> Reader<Self::Values> {
        let readers: Vec<_> = self.into_iter().map(|needs| needs.wire(links)).collect();
        Reader(Box::new(move |data| readers.iter().map(|read| read.0(data)).collect()))
    }
}

impl<N: Needs, const LENGTH: usize> Needs for [N; LENGTH] {
    type Values = Vec<N::Values>;

    fn wire(self, links: &mut Links) -> Reader<Self::Values> {
        Vec::from(self).wire(links)
    }
}

impl Needs for () {
    type Values = ();

    fn wire(self, _: &mut Links) -> Reader<()> {
        Reader(Box::new(|_| Ok(())))
    }
}

macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $($Rest:ident $rest:ident)*) => {
        impl<$First: Needs, $($Rest: Needs),*> Needs for ($First, $($Rest),*) {
            type Values = ($First::Values, $($Rest::Values),*);

            fn wire(self, links: &mut Links) -> Reader<Self::Values> {
                let ($first, $($rest),*) = self;
                let ($first, $($rest),*) = ($first.wire(links), $($rest.wire(links)),*);
                Reader(Box::new(move |data| Ok(($first.0(data)?, $($rest.0(data)?),*))))
            }
        }
        tuples!($($Rest $rest)*);
    };
}
tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);
