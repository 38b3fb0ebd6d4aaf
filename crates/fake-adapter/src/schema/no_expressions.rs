//! What becomes of a CRD's CEL rules without the feature `cel`.

use kelson::port::ApiError;
use serde_json::Value;

use super::once::report_unchecked;
use crate::rules::Part;

pub(super) fn check(
    _source: &str,
    _: Part<'_>,
    _old: Option<&Value>,
    _unchanged: bool,
) -> Result<(), ApiError> {
    report_unchecked("the CEL rules of CRDs unless kelson-fake has the feature `cel`");
    Ok(())
}
