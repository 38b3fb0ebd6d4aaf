//! The test kit's own behaviour, and the example operators under the fault sweep and the explorer.

mod cases;
mod demo;
mod examples;
mod explored;
mod explorer;
mod faulty;
mod rig;
mod running;
mod sweep;
