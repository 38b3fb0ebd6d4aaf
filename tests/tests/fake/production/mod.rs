//! Whole operators in production: who leads, how they stop, what they may touch, and what they say of themselves.

mod description;
mod effort;
mod inspector;
mod leadership;
mod observability;
mod outages;
mod plan;
mod reads;
mod restriction;
mod shutdown;
mod sites;
mod status;
mod tenants;
