//! The fault sweep: one scenario, played once clean and then once for each fault that could strike it.

mod baseline;
mod mishap;
mod pattern;
mod plan;
mod report;
mod secrets;
mod snapshot;
mod trial;
mod verdict;

pub use plan::Sweep;
pub use report::{Coverage, Finding, Findings};
