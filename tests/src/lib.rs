//! What Kelson's tests and its benchmark share.

pub mod bundles;
pub mod conformance;
pub mod differential;
pub mod live;

#[cfg(doctest)]
#[doc = include_str!("../../docs/fake-cluster.md")]
struct FakeClusterPage;
pub mod owners;
