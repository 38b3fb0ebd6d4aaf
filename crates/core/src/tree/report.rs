use crate::{status::Readiness, step::Error};

/// What became of one managed object in a pass, for a reflect hook.
#[derive(Debug, Clone)]
pub struct Report<T> {
    pub(crate) object: Option<T>,
    pub(crate) readiness: Readiness,
    pub(crate) error: Option<Error>,
}

impl<T> Report<T> {
    /// The object as it is now, also after an error or a hold. `None` if there is none, or none is wanted.
    pub fn object(&self) -> Option<&T> {
        self.object.as_ref()
    }

    /// Whether it is ready. An error makes it Failed, and a hold Waiting.
    pub fn readiness(&self) -> &Readiness {
        &self.readiness
    }

    /// Why it could not be given its desired form: the desired function failed, a stranger holds its name, or the
    /// server refused.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}
