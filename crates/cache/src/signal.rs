use event_listener::Event;
use parking_lot::Mutex;

/// A value that tasks can wait on.
#[derive(Default)]
pub(crate) struct Signal<T> {
    value: Mutex<T>,
    changed: Event,
}

impl<T> Signal<T> {
    pub(crate) fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.lock())
    }

    pub(crate) fn set(&self, value: T) {
        self.update(|old| *old = value);
    }

    pub(crate) fn update(&self, update: impl FnOnce(&mut T)) {
        update(&mut self.value.lock());
        self.changed.notify(usize::MAX);
    }

    /// Waits until `take` gives something.
    pub(crate) async fn until<R>(&self, mut take: impl FnMut(&mut T) -> Option<R>) -> R {
        loop {
            let changed = self.changed.listen();
            if let Some(taken) = take(&mut self.value.lock()) {
                return taken;
            }
            changed.await;
        }
    }
}

impl Signal<bool> {
    /// Waits until it is set, and clears it.
    pub(crate) async fn take(&self) {
        self.until(|is_set| std::mem::take(is_set).then_some(())).await;
    }
}
