//! What objects are called and how they are held: kinds, keys, selectors, raw JSON and ownership marks.

mod identity;
mod key;
mod kind;
mod manifest;
pub mod marks;
mod raw;
mod scheme;
mod selector;

pub use identity::Identity;
pub use key::Key;
pub use kind::{InvalidKind, Kind, Object};
pub use manifest::{ManifestError, Manifests};
pub use raw::{DecodeError, RawObject};
pub use scheme::{Scheme, Served};
pub use selector::{InvalidSelector, Selector};
