//! The command line that `kelson_kube::main` gives, as people use it.

mod browser;
mod chart;
mod crds;
mod inspector;
mod programs;
mod running;
mod status;
mod template;
