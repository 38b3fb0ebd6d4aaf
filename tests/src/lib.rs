//! What Kelson's test suites and its benchmark share.
