use std::cell::RefCell;

use kelson::{
    object::Kind,
    port::{ApiError, Reason},
};

/// The faults found in one object, which become the causes of a 422.
#[derive(Default)]
pub(crate) struct Causes(RefCell<Vec<Cause>>);

#[derive(PartialEq)]
struct Cause {
    field: String,
    reason: &'static str,
    message: String,
}

impl Causes {
    pub(super) fn add(&self, field: String, reason: &'static str, message: String) {
        // How Go prints the path of the object itself.
        let field = if field.is_empty() { "<nil>".into() } else { field };
        self.0.borrow_mut().push(Cause { field, reason, message });
    }

    pub(crate) fn extend(&self, more: Self) {
        self.0.borrow_mut().extend(more.0.into_inner());
    }

    /// The server checks a subresource as if it were a whole object, and its messages show that.
    pub(crate) fn spell_paths_from(&self, root: &str) {
        for Cause { field, message, .. } in self.0.borrow_mut().iter_mut() {
            let inner = field.strip_prefix(root).unwrap_or(field).trim_start_matches('.');
            *message = message.replacen(&format!("{field} in body"), &format!("{inner} in body"), 1);
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.0.borrow().len()
    }

    /// Whether `test` holds for the field and the reason of any cause.
    pub(crate) fn any(&self, test: impl Fn(&str, &str) -> bool) -> bool {
        self.0.borrow().iter().any(|cause| test(&cause.field, cause.reason))
    }

    pub(crate) fn into_result(self, kind: &Kind, name: &str) -> Result<(), ApiError> {
        let causes = self.0.into_inner();
        let mut listed =
            Vec::from_iter(causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)));
        listed.dedup();
        let listed = match &listed[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let kind = [kind.name(), kind.group()].join(".");
        let message = format!("{} {name:?} is invalid: {listed}", kind.trim_end_matches('.'));
        Err(causes.iter().fold(ApiError::new(Reason::Invalid, message), |error, cause| {
            error.with_cause(&cause.field, cause.reason, &cause.message)
        }))
    }
}
