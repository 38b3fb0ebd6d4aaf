//! Shop shows blocks: the same one mounted twice, another operator's database, and a server that needs them all.

mod api;
mod tree;

pub use api::{Shop, ShopSpec};
pub use tree::controller;
