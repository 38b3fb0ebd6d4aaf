use kelson::{
    object::Kind,
    port::{ApiError, Reason},
};
use serde_json::Value;

/// The faults found in one object, which become the causes of a 422.
#[derive(Default)]
pub(crate) struct Findings(Vec<(String, &'static str, String)>);

impl Findings {
    pub(crate) fn add(&mut self, field: &str, reason: &'static str, message: &str) {
        self.0.push((field.into(), reason, message.into()));
    }

    pub(crate) fn invalid(&mut self, field: &str, value: &Value, why: &str) {
        self.add(field, "FieldValueInvalid", &format!("Invalid value: {value}: {why}"));
    }

    pub(crate) fn required(&mut self, field: &str) {
        self.add(field, "FieldValueRequired", "Required value");
    }

    pub(crate) fn forbidden(&mut self, field: &str, why: &str) {
        self.add(field, "FieldValueForbidden", &format!("Forbidden: {why}"));
    }

    pub(crate) fn duplicate(&mut self, field: &str, value: &Value) {
        self.add(field, "FieldValueDuplicate", &format!("Duplicate value: {value}"));
    }

    pub(crate) fn too_long(&mut self, field: &str, limit: usize) {
        self.add(field, "FieldValueTooLong", &format!("Too long: may not be more than {limit} bytes"));
    }

    pub(crate) fn unsupported(&mut self, field: &str, value: &Value, choices: &[Value]) {
        let choices = Vec::from_iter(choices.iter().map(Value::to_string)).join(", ");
        self.add(
            field,
            "FieldValueNotSupported",
            &format!("Unsupported value: {value}: supported values: {choices}"),
        );
    }

    pub(crate) fn one_of(&mut self, field: &str, value: &Value, choices: &[&str]) {
        if !choices.iter().any(|choice| value == choice) {
            self.unsupported(
                field,
                value,
                &Vec::from_iter(choices.iter().map(|choice| Value::from(*choice))),
            );
        }
    }

    pub(crate) fn into_result(self, kind: &Kind, name: &str) -> Result<(), ApiError> {
        let listed: Vec<_> = self.0.iter().map(|(field, _, message)| format!("{field}: {message}")).collect();
        let listed = match &listed[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let kind = [kind.name(), kind.group()].join(".");
        let message = format!("{} {name:?} is invalid: {listed}", kind.trim_end_matches('.'));
        Err(self.0.iter().fold(ApiError::new(Reason::Invalid, message), |error, (field, reason, message)| {
            error.with_cause(field, reason, message)
        }))
    }
}
