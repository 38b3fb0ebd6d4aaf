//! Catching the panics of a simulation, which a search may repeat hundreds of times.

use std::{
    any::Any,
    cell::RefCell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

thread_local! {
    /// While this thread is muted, its last panic, or an empty text.
    static LAST: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(super) fn message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("something panicked").into()
}

/// Runs `work`, and gives a panic's message as an error. No panic on this thread is printed meanwhile.
pub(super) fn muted<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let place = info.location().map(|place| format!(" (at {place})")).unwrap_or_default();
            let note = |last: &mut String| *last = message(info.payload()) + &place;
            if LAST.try_with(|last| last.borrow_mut().as_mut().map(note)).ok().flatten().is_none() {
                earlier(info);
            }
        }));
    });
    let outer = LAST.replace(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    LAST.set(outer);
    result.map_err(|panic| message(&*panic))
}

/// The last panic within [`muted`], with its place in the source, even if something else caught it.
pub(super) fn last() -> String {
    LAST.with_borrow(|last| last.clone().unwrap_or_default())
}
