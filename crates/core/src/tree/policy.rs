use serde_json::Value;

use crate::{
    manage::{Options, cede::Pointer},
    object::marks,
    port::Propagation,
    step::{Error, Result},
};

/// How one object of an [`Objects`](super::Objects) list is kept. See [`Objects::policy`](super::Objects::policy).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    pub(super) retain: bool,
    recreate: Option<Propagation>,
    once: Option<bool>,
    ceded: Vec<String>,
}

impl Policy {
    /// The policy that an object has unless it is given another.
    pub fn new() -> Self {
        Self::default()
    }

    /// Releases the object instead of deleting it, when it leaves the list or the owner goes. An owner of the same
    /// name adopts it again. Its Namespace and its CRD are retained with it, if they are in the list.
    pub fn retain(mut self) -> Self {
        self.retain = true;
        self
    }

    /// As [`Child::recreate`](super::Child::recreate).
    pub fn recreate(mut self, propagation: Propagation) -> Self {
        self.recreate = Some(propagation);
        self
    }

    /// As [`Child::cede`](super::Child::cede).
    pub fn cede(mut self, pointer: &str) -> Self {
        self.ceded.push(pointer.into());
        self
    }

    /// Makes the object once for each content: if it is deleted, it is not made again. A Job or a Pod must have
    /// finished by then, and is replaced when it changes. A Job with `ttlSecondsAfterFinished` has this by itself.
    pub fn once(mut self) -> Self {
        self.once = Some(true);
        self
    }

    /// Lets the object's own annotations override this policy: `kelson.dev/retain`, `kelson.dev/recreate` and
    /// `kelson.dev/once`, each `"true"` or `"false"`, and `kelson.dev/cede`, with JSON pointers separated by commas.
    ///
    /// # Errors
    ///
    /// If one of the first three has any other value.
    pub fn with_annotations(mut self, object: &Value) -> Result<Self> {
        let annotation = |name: &str| &object["metadata"]["annotations"][name];
        let flag = |name: &str| match annotation(name) {
            Value::Null => Ok(None),
            value => value.as_str().and_then(|text| text.parse().ok()).map(Some).ok_or_else(|| {
                Error::terminal(format!("the annotation {name} must be \"true\" or \"false\""))
            }),
        };
        self.retain = flag(marks::RETAIN_ANNOTATION)?.unwrap_or(self.retain);
        self.once = flag(marks::ONCE_ANNOTATION)?.or(self.once);
        if let Some(recreates) = flag(marks::RECREATE_ANNOTATION)? {
            self.recreate = recreates.then(|| self.recreate.unwrap_or_default());
        }
        let pointers = annotation(marks::CEDE_ANNOTATION).as_str().unwrap_or_default().split(',');
        self.ceded.extend(pointers.map(str::trim).filter(|pointer| !pointer.is_empty()).map(String::from));
        Ok(self)
    }

    /// The step's options, with this policy.
    pub(super) fn options(&self, of_step: &Options) -> Result<Options> {
        let mut options = of_step.clone();
        (options.recreate, options.once) = (self.recreate, self.once);
        for pointer in &self.ceded {
            options.ceded.push(Pointer::parse(pointer).map_err(Error::terminal)?);
        }
        Ok(options)
    }
}
