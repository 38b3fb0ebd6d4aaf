//! The `Warning` headers of replies, such as that a kind is deprecated. The server repeats them with every call.

use std::{collections::HashSet, sync::LazyLock};

use http::HeaderValue;
use parking_lot::Mutex;

/// Warnings can quote names, so there is no end to them. Past this many, all are forgotten.
const REMEMBERED: usize = 1024;

/// Logs a warning, unless this process already has.
pub(super) fn log(path: &str, warning: &HeaderValue) {
    static LOGGED: LazyLock<Mutex<HashSet<Vec<u8>>>> = LazyLock::new(Mutex::default);
    if is_new(&mut LOGGED.lock(), warning) {
        tracing::info!(path, ?warning, "the server sent a warning");
    }
}

fn is_new(logged: &mut HashSet<Vec<u8>>, warning: &HeaderValue) -> bool {
    if logged.len() == REMEMBERED {
        logged.clear();
    }
    // A copy, since the header would keep the connection's read buffer alive.
    logged.insert(warning.as_bytes().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_new_once_and_memory_is_bounded() {
        let mut logged = HashSet::new();
        assert_eq!([1, 1, 2, 1].map(|text| is_new(&mut logged, &text.into())), [true, false, true, false]);
        assert!((3..5000).all(|text| is_new(&mut logged, &text.into())) && logged.len() <= REMEMBERED);
    }
}
