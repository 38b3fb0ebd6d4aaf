use std::fmt;

use crate::{status::Readiness, step::Error};

/// What became of one managed object in a pass, for a reflect hook.
///
/// Its `Debug` form leaves the object out, so a Secret cannot reach a log through it.
#[derive(Clone)]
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

impl<T> fmt::Debug for Report<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("exists", &self.object.is_some())
            .field("readiness", &self.readiness)
            .field("error", &self.error)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_does_not_show_the_object() {
        let report = Report { object: Some("hunter2"), readiness: Readiness::Ready, error: None };
        assert_eq!(format!("{report:?}"), "Report { exists: true, readiness: Ready, error: None }");
    }
}
