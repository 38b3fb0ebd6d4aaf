//! The cache through its port, against a scripted server and on paused time.

#![allow(clippy::unwrap_used, reason = "fixtures fail as the tests that use them do")]

mod echoes;
mod failures;
mod histories;
mod interleavings;
mod lists;
mod overlays;
mod pooling;
mod restores;
mod rig;
mod server;
mod shared_watches;
