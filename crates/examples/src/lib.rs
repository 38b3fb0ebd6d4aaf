//! Example blocks and operators built on Kelson.
