//! The fault sweep: one scenario, played once clean and then once for each fault that could strike it.

mod baseline;
mod mishap;
mod plan;
mod report;
mod trial;
mod verdict;

pub use plan::Sweep;
pub(super) use report::effect;
pub use report::{Coverage, Finding, Findings};
