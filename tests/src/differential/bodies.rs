//! The kinds that take part, and patterns of their objects. Some of the values are invalid.

use serde_json::{Value, json};

use super::{
    dice::{any, mostly, strings},
    pods::template,
};
use crate::conformance::samples::{DEPLOYMENT, GADGET, HOLD, MAP};

pub(super) const WIDGET: &str = "conformance.test/v1/Widget";
pub(super) const CLAIM: &str = "v1/PersistentVolumeClaim";

#[derive(Clone)]
pub(super) struct Sample {
    pub(super) kind: &'static str,
    /// A pattern for `Dice::expand`, without `metadata`.
    pub(super) body: Value,
    /// A pattern of its status, or null.
    pub(super) status: Value,
    pub(super) scales: bool,
}

pub(super) fn metadata() -> Value {
    json!({
        "labels?": {"watched?": "yes", "tier?": any(["web", "db"]), "bad??": "not valid"},
        "annotations?": strings(), "creationTimestamp??": null, "finalizers??": {"*": [HOLD, "conformance.test/other"]},
    })
}

fn workload(extra: &[(&str, Value)]) -> Value {
    let mut spec = json!({
        "replicas?": any([0, 1, 2]),
        "minReadySeconds??": any([0, 5]),
        "selector": {"matchLabels": {"app": "web", "tier??": "web"}},
        "template": template(),
    });
    extra.iter().for_each(|(field, pattern)| spec[field] = pattern.clone());
    json!({"spec": spec})
}

fn claim_spec() -> Value {
    json!({"accessModes": [mostly("ReadWriteOnce", "RWO")], "storageClassName??": "fast", "volumeMode??": any(["Block", "filesystem"]),
        "resources": {"requests": {"storage": any(["1Gi", "1024Mi", "1Gi", "2Gi"])}}})
}

fn widget() -> Value {
    json!({"spec": {
        "size?": any([0, 1, 2]),
        "colour?": mostly(json!({"|": ["red", "green", "red", "green", "red", null]}), "blue"),
        "note??": {"|": [null, "short", "far too long"]},
        "steps?": {"*": ["a", "b"]},
        "tags?": {"*": ["a", "b", "c"]},
        "parts?": {"*": [{"name": "a", "count?": any([1, 2])}, {"name": "b", "unit?": "kg"}, {"name": "c"}]},
        "settings?": strings(),
        "selector?": strings(),
        "limits?": {"low?": any([0, 1]), "high?": 9},
        "extra?": {"list?": {"*": [1, 2]}, "nested?": strings()},
        "unknown??": true,
    }})
}

/// An object of the CRD in `conformance/custom.yaml`, which has patterns, formats, a union and CEL rules.
fn gadget() -> Value {
    let member = |name: &str| json!({"name": name, "term": any([1, 1, 2])});
    json!({"spec": {
        "low": mostly(1, 3), "high": any([2, 4]), "owner?": mostly("someone", any(["some-one", "", "a"])),
        "engine?": mostly("a", "b"), "size?": any(["1Gi", "1024Mi", "2Gi"]), "epoch?": any([1, 1, 2]),
        "share?": mostly(0.5, any([0, 2])), "since?": mostly("2030-01-01T00:00:00Z", "2030-01-01"),
        "source?": any([json!({"url": "a", "path??": "a"}), json!({"path": "a"})]),
        "labels?": {"x?": mostly("a", "A"), "y?": "a", "z??": "a"},
        "members?": {"*": [member("a"), member("b")]},
    }})
}

fn services() -> [Value; 2] {
    let dns = json!({"name": mostly("dns", "web"), "port": 53, "protocol": mostly("UDP", "udp")});
    let named = json!({"*": [{"name": "web", "port": 80, "targetPort?": {"|": [8080, "http"]}, "protocol?": "TCP"}, dns]});
    let plain = json!({"spec": {"ports": named, "selector?": strings(), "type?": any(["ClusterIP", "NodePort"]),
        "sessionAffinity??": any(["ClientIP", "clientIP"])}});
    let ports = any([json!([{"port": any([80, 80, 8080]), "nodePort??": 80}]), named]);
    let of_any_type = any([
        json!({"ports": ports, "selector": {"app": "web"}, "type?": "ClusterIP", "clusterIP??": "None", "externalTrafficPolicy??": "Local"}),
        json!({"ports": ports, "selector": {"app": "web"}, "type": "NodePort", "externalTrafficPolicy?": any(["Local", "Cluster"])}),
        json!({"ports": ports, "selector": {"app": "web"}, "type": "LoadBalancer", "externalTrafficPolicy?": "Local",
            "loadBalancerClass??": "a", "allocateLoadBalancerNodePorts??": false}),
        json!({"ports?": ports, "selector": {"app": "web"}, "type": "ExternalName", "externalName": mostly("a.test", "A")}),
    ]);
    [plain, json!({"spec": of_any_type})]
}

fn ingress() -> Value {
    let port = any([json!({"number": 80, "name??": "web"}), json!({"name": "web"})]);
    let backend = any([
        json!({"service": {"name": any(["a", "b"]), "port": port}}),
        json!({"resource": {"kind": "A", "name": "a"}}),
    ]);
    let route = json!({"path": mostly("/", "a"), "pathType": mostly("Prefix", "prefix"), "backend": backend});
    json!({"spec": {"ingressClassName?": "main", "defaultBackend?": backend, "rules": [{"host?": "a.test", "http": {"paths": [route]}}]}})
}

fn policy() -> Value {
    let selector = json!({"matchLabels?": {"app": any(["a", "b"])}, "matchExpressions??": [{"key": "a", "operator": any(["In", "Exists"])}]});
    let peer = any([
        json!({"podSelector": selector, "ipBlock??": {"cidr": "10.0.0.0/8"}}),
        json!({"ipBlock": {"cidr": "10.0.0.0/8"}}),
    ]);
    json!({"spec": {"podSelector": selector, "policyTypes?": {"*": ["Ingress", mostly("Egress", "egress")]},
        "ingress?": [{"from?": [peer], "ports?": [{"port": 80, "protocol??": any(["UDP", "udp"])}]}], "egress?": [{"to?": [peer]}]}})
}

/// A strategy whose other arm is `other`, and whose rolling update has these settings.
fn strategy(other: &str, rolling: Value) -> Value {
    any([
        json!({"type": mostly(other, "Other"), "rollingUpdate??": rolling}),
        json!({"type?": "RollingUpdate", "rollingUpdate?": rolling}),
    ])
}

pub(super) fn samples() -> Vec<Sample> {
    let sample = |kind, body, status, scales| Sample { kind, body, status, scales };
    let plain = |kind, body| sample(kind, body, Value::Null, false);
    let conditions = json!({"*": [{"type": "Ready", "status": any(["True", "False"])}, {"type": "Other", "status": "True"}]});
    let rollout =
        json!({"replicas": any([2, 3]), "readyReplicas?": any([0, 2]), "observedGeneration?": any([1, 2])});
    let mut job = template();
    job["spec"]["restartPolicy"] = mostly("Never", any(["OnFailure", "Always"]));
    let margins =
        json!({"maxSurge?": any([json!(0), json!(1), json!("50%")]), "maxUnavailable?": any([0, 1])});
    let stateful = workload(&[
        ("serviceName??", json!("web")),
        ("podManagementPolicy??", any(["Parallel", "parallel"])),
        ("updateStrategy?", strategy("OnDelete", json!({"partition": any([0, 1])}))),
        ("volumeClaimTemplates??", json!([{"metadata": {"name": "data"}, "spec": claim_spec()}])),
    ]);
    let mut daemons = workload(&[("updateStrategy?", strategy("OnDelete", margins.clone()))]);
    daemons["spec"].as_object_mut().unwrap().remove("replicas?");
    let lease = json!({"spec": {"holderIdentity?": any(["a", "b", ""]), "leaseDurationSeconds?": mostly(any([15, 30]), 0),
        "leaseTransitions?": any([0, 1]), "renewTime?": "2030-01-01T00:00:00.500000Z"}});
    let secret = json!({"data?": {"x?": any(["MQ==", "Mg=="]), "y?": "MQ==", "a/b??": "MQ=="}, "stringData??": strings(),
        "type??": any(["other", "kubernetes.io/tls"])});
    let balancer = json!({"loadBalancer": {}, "conditions?": [{"type": "Ready", "status": any(["True", "False"]),
        "reason": "Because", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}]});
    let rules = json!({"rules?": {"*": [{"apiGroups": [""], "resources": ["pods"], "verbs": {"*": ["get", "list"]}, "nonResourceURLs??": ["/"]},
        {"apiGroups": ["apps"], "resources": ["*"], "verbs": mostly(json!(["get"]), json!([]))}]}});
    let binding = json!({"roleRef": {"apiGroup?": "rbac.authorization.k8s.io", "kind": mostly("Role", "role"), "name": any(["a", "a", "a", "b"])},
        "subjects?": {"*": [{"kind": "ServiceAccount", "name": "a"}, {"kind": mostly("User", "user"), "name": "b"}]}});
    let schedule = json!({"spec": {"schedule": mostly(any(["@daily", "0 * * * *"]), "* *"), "suspend?": any([true, false]),
        "concurrencyPolicy??": any(["Forbid", "forbid"]), "jobTemplate": {"spec": {"template": job}}}});
    let budget = json!({"spec": any([json!({"minAvailable": any([json!(1), json!("50%")]), "selector?": {"matchLabels": strings()}}),
        json!({"maxUnavailable": mostly(1, "101%")})])});
    let [service, service_of_any_type] = services();
    vec![
        plain("rbac.authorization.k8s.io/v1/Role", rules),
        plain("rbac.authorization.k8s.io/v1/RoleBinding", binding),
        sample(
            "networking.k8s.io/v1/Ingress",
            ingress(),
            json!({"loadBalancer": {"ingress?": [{"hostname": "b.test"}]}}),
            false,
        ),
        sample("batch/v1/CronJob", schedule, json!({"lastScheduleTime": "2030-01-01T00:00:00Z"}), false),
        plain(
            MAP,
            json!({"data?": strings(), "binaryData??": {"x": "MQ=="}, "immutable??": true, "unknown??": 1}),
        ),
        plain("v1/Secret", secret),
        sample("v1/Service", service, balancer, false),
        plain("v1/Service", service_of_any_type),
        sample(CLAIM, json!({"spec": claim_spec()}), json!({"phase": "Pending"}), false),
        plain("coordination.k8s.io/v1/Lease", lease),
        sample(DEPLOYMENT, workload(&[("strategy?", strategy("Recreate", margins))]), rollout.clone(), true),
        sample("apps/v1/StatefulSet", stateful, rollout, true),
        plain("apps/v1/DaemonSet", daemons),
        sample(
            "batch/v1/Job",
            json!({"spec": {"template": job, "backoffLimit?": any([0, 3]), "suspend?": true, "completionMode??": any(["Indexed", "indexed"])}}),
            json!({"active": any([0, 1])}),
            false,
        ),
        plain("networking.k8s.io/v1/NetworkPolicy", policy()),
        plain("policy/v1/PodDisruptionBudget", budget),
        sample(
            WIDGET,
            widget(),
            json!({"size?": any([1, 2]), "phase?": any(["Up", "Down"]), "conditions?": conditions}),
            true,
        ),
        plain(GADGET, gadget()),
    ]
}
