//! The example operators as they are deployed, with only the rights that `rbac` prints.

mod deploy;
mod disruption;
mod leadership;
mod observability;
mod plan;
mod sites;
mod tenants;
