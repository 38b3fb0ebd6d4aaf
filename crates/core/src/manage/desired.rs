use serde_json::Value;

use crate::{
    object::{Object, json},
    step::{Error, Result},
};

/// What a desired function answers. It may also return a plain `T`, or an `Option<T>`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Desired<T> {
    /// Make the object look like this.
    Object(T),
    /// There should be no such object: delete it.
    Absent,
    /// Write nothing for now, and report this reason.
    Hold(String),
}

impl<T> Desired<T> {
    /// [`Hold`](Self::Hold), from anything that gives a `String`.
    pub fn hold(why: impl Into<String>) -> Self {
        Self::Hold(why.into())
    }
}

/// What a desired function may return: `T`, `Option<T>` or [`Desired<T>`].
#[diagnostic::on_unimplemented(
    message = "a desired function cannot return `Ok({Self})`",
    note = "return a Kubernetes object, an `Option` of one, or a `Desired`"
)]
pub trait IntoDesired<T> {
    /// The answer in full.
    fn into_desired(self) -> Desired<T>;
}

impl<T: Object> IntoDesired<T> for T {
    fn into_desired(self) -> Desired<T> {
        Desired::Object(self)
    }
}

impl<T: Object> IntoDesired<T> for Option<T> {
    fn into_desired(self) -> Desired<T> {
        self.map_or(Desired::Absent, Desired::Object)
    }
}

impl<T: Object> IntoDesired<T> for Desired<T> {
    fn into_desired(self) -> Desired<T> {
        self
    }
}

pub(crate) fn erase<T: Object>(desired: impl IntoDesired<T>) -> Result<Desired<Value>> {
    Ok(match desired.into_desired() {
        Desired::Object(object) => Desired::Object(to_json(&object)?),
        Desired::Absent => Desired::Absent,
        Desired::Hold(why) => Desired::Hold(why),
    })
}

pub(crate) fn to_json<T: Object>(object: &T) -> Result<Value> {
    let mut value = serde_json::to_value(object)
        .map_err(|error| Error::terminal(format!("cannot encode a {}: {error}", T::kind(&()))))?;
    json::strip_nulls(&mut value);
    Ok(value)
}
