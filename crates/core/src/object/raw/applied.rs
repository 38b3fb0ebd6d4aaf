//! What our field managers have applied to an object. One step's objects nearly all have the same, so it is shared.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;

/// Stands for the key of the controller reference, which alone differs from owner to owner. JSON text cannot hold it.
const OWNER: &str = "\u{1}";

/// `manager NUL fieldsV1 NUL`, for each of our managers.
#[derive(Default)]
pub(super) struct Applied(Option<Arc<str>>);

impl Applied {
    pub(super) fn new<'a>(owner_uid: &str, entries: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);
        let mut text = String::new();
        for (manager, fields) in entries {
            let key = owner_key(owner_uid);
            let (before, after) =
                fields.split_once(&key).map_or((fields, None), |(before, after)| (before, Some(after)));
            text.extend(
                [manager, "\0", before]
                    .into_iter()
                    .chain(after.into_iter().flat_map(|after| [OWNER, after]))
                    .chain(["\0"]),
            );
        }
        Self((!text.is_empty()).then(|| POOL.lock().share(&text)))
    }

    pub(super) fn fields(&self, owner_uid: &str, manager: &str) -> Option<String> {
        let mut parts = self.0.as_ref()?.split('\0');
        let (_, fields) =
            std::iter::from_fn(|| parts.next().zip(parts.next())).find(|(name, _)| *name == manager)?;
        Some(fields.replacen(OWNER, &owner_key(owner_uid), 1))
    }
}

fn owner_key(uid: &str) -> String {
    format!(r#"k:{{\"uid\":\"{uid}\"}}"#)
}

#[derive(Default)]
struct Pool {
    texts: HashSet<Arc<str>>,
    /// The size at which texts that no object has any more are dropped. It doubles, so that costs little.
    tidy_at: usize,
}

impl Pool {
    fn share(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.texts.get(text) {
            return known.clone();
        }
        if self.texts.len() >= self.tidy_at {
            self.texts.retain(|text| Arc::strong_count(text) > 1);
            self.tidy_at = 64.max(self.texts.len() * 2);
        }
        let text = Arc::<str>::from(text);
        self.texts.insert(text.clone());
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_of_different_owners_share_one_text_and_read_their_own() {
        let fields = |uid: &str| format!(r#"{{"f:ownerReferences":{{"k:{{\"uid\":\"{uid}\"}}":{{}}}}}}"#);
        let [first, second] =
            ["one", "two"].map(|uid| Applied::new(uid, [("kelson/a", &*fields(uid))].into_iter()));
        assert!(Arc::ptr_eq(first.0.as_ref().unwrap(), second.0.as_ref().unwrap()));
        assert_eq!(second.fields("two", "kelson/a"), Some(fields("two")));
    }

    #[test]
    fn texts_that_no_object_has_are_dropped() {
        let mut pool = Pool::default();
        (0..1000).for_each(|n| _ = pool.share(&n.to_string()));
        assert!(pool.texts.len() <= 64);
    }
}
