//! The CEL rules of a CRD, evaluated by kube-cel.

use std::error::Error;

use kelson::port::{ApiError, Reason};
use kube_cel::{CompiledSchema, ErrorKind, ValidationError, cel::ExecutionError};
use serde_json::{Value, json};

use super::once::Compiled;
use crate::{
    json::{fill, items_mut, text},
    rules::Part,
};

/// Under `optionalOldSelf`, kube-cel binds `oldSelf` to null or to the bare value, and the server to an optional.
const OPTIONAL_OLD_SELF: &str = "(oldSelf == null ? optional.none() : optional.of(oldSelf))";

/// Checks the rules of one part. `source` is its schema as JSON, without the rules of the parts within.
///
/// kube-cel could walk the whole object, but it pairs old and new items by their index, and does not let an
/// `unchanged` part break a rule as the server does.
pub(super) fn check(
    source: &str,
    part: Part<'_>,
    old: Option<&Value>,
    unchanged: bool,
) -> Result<(), ApiError> {
    static RULES: Compiled<Rules> = Compiled::new();
    let rules = RULES.get(source, || Rules::compile(source));
    let Err(failures) = kube_cel::validate_compiled(&rules.compiled, part.value, old) else { return Ok(()) };
    for failure in failures {
        let shown = part.showing(&rules.type_name);
        if failure.kind != ErrorKind::ValidationFailure {
            let Some(why) = fault_of_the_object(&failure) else { return Err(not_evaluated(&failure, part)) };
            shown.invalid(&format!("{why} evaluating rule: {}", rules.label(&failure.rule)));
        } else if !unchanged || rules.is_transition(&failure.rule) {
            let blamed = shown.called(failure.field_path.trim_start_matches('.'), shown.value);
            match failure.reason.as_deref() {
                Some("FieldValueForbidden") => blamed.forbidden(&failure.message),
                Some("FieldValueRequired") => blamed.required(&failure.message),
                Some("FieldValueDuplicate") => blamed.duplicate(),
                _ => blamed.invalid(&failure.message),
            }
        }
    }
    Ok(())
}

struct Rules {
    compiled: CompiledSchema,
    /// What the server shows in place of the value.
    type_name: Value,
}

impl Rules {
    fn compile(source: &str) -> Self {
        let mut schema: Value = serde_json::from_str(source).unwrap_or_default();
        for rule in items_mut(&mut schema, "x-kubernetes-validations")
            .iter_mut()
            .filter(|rule| rule["optionalOldSelf"] == true)
        {
            let expression = text(&rule["rule"]).trim().to_owned();
            fill(rule, "message", format!("failed rule: {expression}"));
            rule["rule"] = expression.replace("oldSelf", OPTIONAL_OLD_SELF).into();
        }
        Self { compiled: kube_cel::compile_schema(&schema), type_name: json!(text(&schema["type"])) }
    }

    fn is_transition(&self, rule: &str) -> bool {
        self.compiled
            .validations
            .iter()
            .flatten()
            .any(|known| known.rule.rule == rule && known.is_transition_rule)
    }

    /// What the server calls a rule: its message, if it has one.
    fn label<'a>(&'a self, rule: &'a str) -> &'a str {
        let known = self.compiled.validations.iter().flatten().find(|known| known.rule.rule == rule);
        known.and_then(|known| known.rule.message.as_deref()).unwrap_or(rule).trim()
    }
}

/// Why evaluation failed, if it would have failed on the server too.
fn fault_of_the_object(failure: &ValidationError) -> Option<String> {
    match failure.source()?.downcast_ref()? {
        ExecutionError::NoSuchKey(key) => Some(format!("no such key: {key}")),
        ExecutionError::DivisionByZero(_) => Some("division by zero".into()),
        ExecutionError::RemainderByZero(_) => Some("modulus by zero".into()),
        _ => None,
    }
}

fn not_evaluated(failure: &ValidationError, part: Part<'_>) -> ApiError {
    let (rule, message) = (failure.rule.replace(OPTIONAL_OLD_SELF, "oldSelf"), &failure.message);
    let message =
        format!("the fake cluster cannot evaluate the rule `{rule}` of .{}: {message}", part.path());
    ApiError::new(Reason::Unsupported, message)
}
