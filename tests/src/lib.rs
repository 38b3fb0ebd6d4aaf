//! What Kelson's tests and its benchmark share.

pub mod live;
