//! The test kit's own behaviour, and the example operators under the fault sweep.

mod cases;
mod demo;
mod examples;
mod faulty;
mod rig;
mod running;
mod sweep;
