//! What the dry run of a create says while the object that it is to replace still exists.

use serde_json::Value;

use crate::port::{ApiError, Cause, Reason};

/// Whether `error` blames only what `old` takes up, and gives back when it goes: its name or its node ports. A quota is
/// never excused, since the server names only the first that is exceeded.
pub(crate) fn would_succeed(error: &ApiError, old: &Value) -> bool {
    let ports = old["spec"]["ports"].as_array().into_iter().flatten().map(|port| &port["nodePort"]);
    let ports: Vec<_> =
        ports.chain([&old["spec"]["healthCheckNodePort"]]).filter_map(Value::as_u64).collect();
    let is_own_port = |cause: &Cause| {
        ports
            .iter()
            .any(|port| cause.message == format!("Invalid value: {port}: provided port is already allocated"))
    };
    match error.reason() {
        Reason::AlreadyExists => true,
        Reason::Invalid => !error.causes().is_empty() && error.causes().iter().all(is_own_port),
        _ => false,
    }
}

/// The address that a Service asks for and `old` does not have. No dry run says whether it is free.
pub(crate) fn new_address<'a>(desired: &'a Value, old: &Value) -> Option<&'a str> {
    let addresses = |service: &'a Value| {
        let spec = &service["spec"];
        spec["clusterIPs"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&spec["clusterIP"]])
            .filter_map(Value::as_str)
    };
    let is_had =
        |address: &str| old["spec"]["clusterIPs"].as_array().is_some_and(|all| all.contains(&address.into()));
    let is_service = desired["kind"] == "Service" && desired["apiVersion"] == "v1";
    addresses(desired).find(|address| is_service && !matches!(*address, "" | "None") && !is_had(address))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_old_object_gives_back_is_excused() {
        let old = json!({"spec": {"ports": [{"nodePort": 30080}]}});
        let port = |port: u16| {
            let message = format!("Invalid value: {port}: provided port is already allocated");
            ApiError::new(Reason::Invalid, "invalid").with_cause(
                "spec.ports[0].nodePort",
                "FieldValueInvalid",
                &message,
            )
        };
        let quota =
            ApiError::new(Reason::Forbidden, "exceeded quota: q, requested: services=1, used: services=1");
        let refused = [port(3008), quota, ApiError::new(Reason::Invalid, "no")];
        assert!(would_succeed(&port(30080), &old));
        assert_eq!(refused.map(|error| would_succeed(&error, &old)), [false; 3]);
    }
}
