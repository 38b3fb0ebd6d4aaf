//! One cluster: its server, and what surrounds it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::{World, watch::Watches};
use crate::{Call, Injection, server::Server};

pub(crate) struct Host {
    /// Empty for the first cluster of a simulation.
    pub(crate) name: String,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) server: Server,
    pub(crate) watches: Watches,
    pub(crate) faults: Vec<Injection>,
    pub(crate) log: Vec<Call>,
}

impl Host {
    pub(crate) fn new(world: &World, name: &str) -> Arc<Self> {
        let mut server = Server::new(world.seed(), world.now());
        server.take_changes();
        let state = State { server, watches: Watches::default(), faults: Vec::new(), log: Vec::new() };
        Arc::new(Self { name: name.into(), state: Mutex::new(state) })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Works on the server at the present time, then tells the watches what changed.
    pub(crate) fn serve<T>(&self, world: &World, work: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.lock();
        state.server.set_time(world.now());
        let output = work(state);
        let changes = state.server.take_changes();
        if !changes.is_empty() {
            world.taps.changed(world.elapsed(), &self.name, &changes);
            state.watches.publish(world, &state.faults, &changes);
            state.watches.close(|watch| !state.server.still_serves(&watch.filter));
        }
        output
    }
}
