//! What runs a tree: the work queue, leader election and the event recorder.

#[allow(dead_code)]
mod events;
#[allow(dead_code)]
mod leader;
#[allow(dead_code)]
mod queue;
#[cfg(test)]
mod test_ports;

pub use leader::LeaderElection;
