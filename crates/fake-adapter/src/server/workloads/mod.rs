//! The workload controllers, the scheduler and a kubelet, which run on request.
//!
//! Each controller is a pure function from a workload and what it owns to a [`Plan`](plan::Plan).

mod daemon_set;
mod deployment;
mod job;
mod kubelet;
mod manager;
mod plan;
mod pods;
mod provisioner;
mod replica_set;
mod settings;
mod stateful_set;

pub(super) use manager::Manager;
pub use settings::Workloads;
