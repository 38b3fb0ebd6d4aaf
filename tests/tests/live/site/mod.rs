//! The Site operator, as a process with only the rights that `rbac` prints.

mod life;
mod start;
