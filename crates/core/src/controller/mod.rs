//! What runs a tree: the parent reconciler, the work queue, the loop and leader election.

mod builder;
mod events;
mod leader;
mod once;
mod operator;
mod parent;
mod queue;
mod routing;
mod run;
mod settings;
mod start;
#[cfg(test)]
mod test_ports;
mod watch;
mod worker;

pub use builder::Controller;
pub use leader::LeaderElection;
pub use once::Plan;
pub use operator::Operator;
pub use start::RunError;
pub use watch::Watch;
