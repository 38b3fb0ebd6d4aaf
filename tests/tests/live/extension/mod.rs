//! The Extension operator, with only the rights that `rbac` prints.

mod accounts;
mod bundles;
mod stage;
mod watches;
