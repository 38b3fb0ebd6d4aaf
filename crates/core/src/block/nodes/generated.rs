use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};

use crate::{
    block::{Builder, Managed, Needs, Node, Scope},
    step::{Error, Result},
};

/// The entries of a generated Secret. It starts with those that the Secret has now, and keeps them all unless told
/// otherwise.
pub struct Keys {
    data: BTreeMap<String, ByteString>,
    secret_type: Option<String>,
}

opaque_debug!(Keys);

impl Keys {
    /// The value of `key`. If the Secret has none, `make` is called and what it gives is kept from then on.
    pub fn keep(&mut self, key: &str, make: impl FnOnce() -> String) -> Result<String> {
        String::from_utf8(self.keep_bytes(key, || make().into_bytes()).to_vec())
            .map_err(|_| Error::terminal(format!("the entry {key:?} of the Secret is not UTF-8")))
    }

    /// As [`keep`](Self::keep), for a value that is not text.
    pub fn keep_bytes(&mut self, key: &str, make: impl FnOnce() -> Vec<u8>) -> &[u8] {
        &self.data.entry(key.into()).or_insert_with(|| ByteString(make())).0
    }

    /// The value of `key`, if it has one. With [`derive`](Self::derive), it serves for values that are made together
    /// or may fail, such as a key and its certificate.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(|value| &*value.0)
    }

    /// Sets `key` on every pass, so that it follows what it is derived from.
    pub fn derive(&mut self, key: &str, value: impl Into<Vec<u8>>) {
        self.data.insert(key.into(), ByteString(value.into()));
    }

    /// Removes `key`.
    pub fn remove(&mut self, key: &str) {
        self.data.remove(key);
    }

    /// Sets the Secret's type, such as `kubernetes.io/basic-auth`.
    pub fn set_type(&mut self, secret_type: &str) {
        self.secret_type = Some(secret_type.into());
    }
}

impl<I: Send + Sync + 'static> Builder<I> {
    /// A Secret that is generated key by key: existing values stay, missing ones are made, and derived ones follow.
    ///
    /// The values survive restarts, lost replies, renames and adoption. If the Secret is deleted, they are made anew.
    #[track_caller]
    pub fn generate<N: Needs>(
        &self,
        name: &str,
        needs: N,
        fill: impl Fn(&Scope<I>, N::Values, &mut Keys) -> Result + Send + Sync + 'static,
    ) -> Node<'_, I, Secret, Managed<Secret>> {
        self.manage(name, needs, move |scope, values| {
            let data = scope.live::<Secret>()?.and_then(|live| live.data).unwrap_or_default();
            let mut keys = Keys { data, secret_type: None };
            fill(scope, values, &mut keys)?;
            Ok(Secret {
                data: Some(keys.data).filter(|data| !data.is_empty()),
                type_: keys.secret_type,
                ..Secret::default()
            })
        })
    }
}
