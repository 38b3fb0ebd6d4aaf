//! Whole operators in production: who leads, how they stop, what they may touch, and what they say of themselves.

mod description;
mod leadership;
mod observability;
mod plan;
mod restriction;
mod shutdown;
mod sites;
