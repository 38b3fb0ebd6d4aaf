//! What our field managers have applied to an object. One step's objects nearly all have the same, so it is shared.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use memchr::memmem;
use parking_lot::Mutex;

use super::fields::{Fields, OWNER, owner_key};

/// A parsed form takes ten times the room of its text, so it is kept only when this many objects share it.
const WORTH_KEEPING: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Applied(Option<Arc<Shared>>);

struct Shared {
    /// `manager NUL fieldsV1 NUL`, for each of our managers.
    text: Arc<str>,
    /// The fields of the first manager, which is nearly always the only one.
    parsed: OnceLock<Option<Arc<Fields>>>,
}

impl Applied {
    pub(super) fn new<'a>(owner_uid: &str, entries: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        static POOL: Mutex<Pool> = Mutex::new(Pool::new());
        let mut text = String::new();
        for (manager, fields) in entries {
            let key = owner_key(owner_uid);
            text.reserve(manager.len() + fields.len() + 2);
            text.extend([manager, "\0"]);
            match memmem::find(fields.as_bytes(), key.as_bytes()) {
                Some(at) => text.extend([&fields[..at], OWNER, &fields[at + key.len()..], "\0"]),
                None => text.extend([fields, "\0"]),
            }
        }
        Self((!text.is_empty()).then(|| POOL.lock().share(&text)))
    }

    pub(super) fn fields(&self, manager: &str) -> Option<Arc<Fields>> {
        let shared = self.0.as_ref()?;
        let parse = || {
            let mut parts = shared.text.split('\0');
            let (_, fields) =
                std::iter::from_fn(|| parts.next().zip(parts.next())).find(|(name, _)| *name == manager)?;
            Some(Arc::new(Fields::new(serde_json::from_str(fields).ok()?)))
        };
        let is_first = shared.text.strip_prefix(manager).is_some_and(|rest| rest.starts_with('\0'));
        if is_first && Arc::strong_count(shared) > WORTH_KEEPING {
            shared.parsed.get_or_init(parse).clone()
        } else {
            parse()
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().zip(other.0.as_ref()).is_some_and(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }

    pub(super) fn has(&self, manager: &str) -> bool {
        self.0.as_ref().is_some_and(|shared| shared.text.split('\0').step_by(2).any(|name| name == manager))
    }
}

struct Pool {
    texts: BTreeMap<Arc<str>, Arc<Shared>>,
    /// The size at which texts that no object has any more are dropped. It doubles, so that costs little.
    tidy_at: usize,
}

impl Pool {
    const fn new() -> Self {
        Self { texts: BTreeMap::new(), tidy_at: 0 }
    }

    fn share(&mut self, text: &str) -> Arc<Shared> {
        if let Some(known) = self.texts.get(text) {
            return known.clone();
        }
        if self.texts.len() >= self.tidy_at {
            self.texts.retain(|_, shared| Arc::strong_count(shared) > 1);
            self.tidy_at = 64.max(self.texts.len() * 2);
        }
        let shared = Arc::new(Shared { text: text.into(), parsed: OnceLock::new() });
        self.texts.insert(shared.text.clone(), shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(uid: &str) -> Applied {
        let fields = format!(r#"{{"f:ownerReferences":{{"k:{{\"uid\":\"{uid}\"}}":{{}}}}}}"#);
        Applied::new(uid, [("kelson/a", &*fields), ("kelson/b", r#"{"f:data":{}}"#)].into_iter())
    }

    #[test]
    fn objects_of_different_owners_share_one_text_and_read_their_own() {
        let all: Vec<_> = (0..=WORTH_KEEPING).map(|number| applied(&number.to_string())).collect();
        let [first, second] = [0, 1].map(|at| all[at].fields("kelson/a").unwrap());
        assert!(Arc::ptr_eq(&first, &second));
        assert_eq!(second.named("ownerReferences").unwrap().items()[0].key("1")["uid"], "1");
        assert!(all[0].fields("kelson/b").unwrap().named("data").is_some());
        assert_eq!(
            (all[0].fields("kelson/"), all[0].has("kelson/"), all[0].has("kelson/b")),
            (None, false, true)
        );
    }

    #[test]
    fn texts_that_no_object_has_are_dropped() {
        let mut pool = Pool::new();
        (0..1000).for_each(|n| _ = pool.share(&n.to_string()));
        assert!(pool.texts.len() <= 64);
    }
}
