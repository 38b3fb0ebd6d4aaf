//! Given / expect cases: what one pass, or a controller until it is quiet, writes, reports and tracks.

mod builder;
mod fields;
mod tally;
mod write;

pub use builder::Case;
pub use fields::Fields;
