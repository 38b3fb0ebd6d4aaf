//! A framework for Kubernetes operators: a tree of steps, reusable blocks and a dynamic cache.

pub mod controller;
pub mod object;
pub mod port;
pub mod watch_set;
