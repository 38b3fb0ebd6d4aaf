//! The inspector: a read-only page, and the JSON behind it.

mod server;

pub(crate) use server::InspectorServer;
