//! The test kit's own behaviour, and the example operators under the fault sweep.

mod examples;
mod running;
