use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json, to_value};

use crate::{
    block::{Builder, Managed, Node},
    manage::Desired,
    object::quantity,
    step::{Error, Result},
};

/// What a [claim node](Builder::claim) asks for.
#[derive(Debug, Clone)]
#[must_use]
pub struct Claim {
    size: String,
    class: Option<String>,
    access_mode: String,
}

impl Claim {
    /// A `ReadWriteOnce` claim of the default storage class. `size` is a quantity, such as `10Gi`.
    pub fn new(size: impl Into<String>) -> Self {
        Self { size: size.into(), class: None, access_mode: "ReadWriteOnce".into() }
    }

    /// Names the storage class.
    pub fn class(mut self, class: impl Into<Option<String>>) -> Self {
        self.class = class.into();
        self
    }

    /// Sets the access mode, such as `ReadWriteMany`.
    pub fn access_mode(mut self, mode: &str) -> Self {
        self.access_mode = mode.into();
        self
    }

    /// `live` is null if there is no claim yet.
    fn desired(mut self, live: &Value) -> Result<Desired<PersistentVolumeClaim>> {
        let wanted = bytes(&self.size)
            .ok_or_else(|| Error::terminal(format!("{:?} is not a size, such as 10Gi", self.size)))?;
        if let Some(current) = live["spec"]["resources"]["requests"]["storage"].as_str() {
            // A growth that has not been provided yet may be taken back.
            let provided = live["status"]["capacity"]["storage"].as_str().and_then(bytes);
            match bytes(current) {
                Some(now) if wanted < now && provided.is_none_or(|provided| wanted <= provided) => {
                    return Ok(Desired::hold(format!(
                        "a claim cannot shrink from {current} to {}",
                        self.size
                    )));
                }
                // The server lets only a bound claim grow, and it may not bind before its consumer exists.
                Some(now) if wanted > now && live["status"]["phase"] != "Bound" => self.size = current.into(),
                _ => {}
            }
        }
        // The Rust type of `resources` differs between Kubernetes versions.
        let resources = json!({"requests": {"storage": self.size}});
        let spec = json!({"accessModes": [self.access_mode], "storageClassName": self.class, "resources": resources});
        Ok(Desired::Object(serde_json::from_value(json!({"metadata": {}, "spec": spec}))?))
    }
}

/// A size, in billionths of a byte.
fn bytes(size: &str) -> Option<i128> {
    quantity::nanos(size).filter(|nanos| *nanos > 0)
}

impl<I: Send + Sync + 'static> Builder<I> {
    /// A PersistentVolumeClaim. It grows once it is bound, and holds with a reason if it is asked to shrink. To keep
    /// its data when the owner goes, add [`retain_if`](Node::retain_if).
    #[track_caller]
    pub fn claim(
        &self,
        name: &str,
        claim: impl Fn(&I) -> Claim + Send + Sync + 'static,
    ) -> Node<'_, I, PersistentVolumeClaim, Managed<PersistentVolumeClaim>> {
        self.manage(name, (), move |scope, ()| {
            claim(scope.input()).desired(&to_value(scope.live::<PersistentVolumeClaim>()?)?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_compared_by_value() {
        assert_eq!(
            [bytes("0.5Gi"), bytes("1e3"), bytes("1288490188800m")],
            [bytes("512Mi"), bytes("1k"), bytes("1.2Gi")]
        );
        assert_eq!(["", "Gi", "1GB", "-1", "inf"].map(bytes), [None; 5]);
    }

    #[test]
    fn a_claim_grows_only_when_bound_and_never_shrinks() {
        let ask = |size: &str, phase: &str| {
            let live =
                json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}, "status": {"phase": phase}});
            match Claim::new(size).desired(&live).unwrap() {
                Desired::Object(claim) => {
                    to_value(claim).unwrap()["spec"]["resources"]["requests"]["storage"].to_string()
                }
                other => format!("{other:?}"),
            }
        };
        assert_eq!([ask("3Gi", "Bound"), ask("3Gi", "Pending")], [r#""3Gi""#, r#""2Gi""#]);
        assert_eq!(ask("1Gi", "Bound"), r#"Hold("a claim cannot shrink from 2Gi to 1Gi")"#);
    }
}
