//! A library of blocks. None of them names an owner type, so any operator can mount them.

mod database;
mod endpoint;
mod redis;

pub use database::{Database, DatabaseRef, DatabaseSpec, DatabaseStatus, database};
pub use endpoint::Endpoint;
pub use redis::{External, RedisSpec, redis};
