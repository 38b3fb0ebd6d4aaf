//! What Kelson's tests and its benchmark share.

pub mod conformance;
pub mod differential;
pub mod live;
