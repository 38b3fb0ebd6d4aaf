//! The kinds that take part, and patterns of their objects. A few of the values are invalid.

use serde_json::{Value, json};

use crate::conformance::samples::{DEPLOYMENT, HOLD, MAP};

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

fn any<const N: usize>(choices: [impl Into<Value>; N]) -> Value {
    json!({"|": Vec::from(choices.map(Into::into))})
}

fn strings() -> Value {
    json!({"x?": any(["1", "2"]), "y?": any(["1", "2", ""]), "z?": "1"})
}

pub(super) fn metadata() -> Value {
    json!({
        "labels?": {"watched?": "yes", "tier?": any(["web", "db"]), "bad??": "not valid"},
        "annotations?": strings(), "creationTimestamp??": null, "finalizers??": {"*": [HOLD, "conformance.test/other"]},
    })
}

fn container(name: &str) -> Value {
    json!({
        "name": name,
        "image": any(["app:1", "app:2", "app"]),
        "args?": {"*": ["-a", "-b"]},
        "env?": {"*": [{"name": "A", "value": any(["1", "2", ""])}, {"name": "B", "value?": "1"},
            {"name": "C", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]},
        "ports?": {"*": [{"containerPort": 80, "protocol?": "TCP"}, {"containerPort": 53, "protocol": "UDP"}]},
        "resources?": {"limits?": {"cpu?": any(["1000m", "1", "0.5"]), "memory?": any(["0.5Gi", "512Mi", "1G"])},
            "requests??": {"cpu": "750m"}},
        "readinessProbe??": {"httpGet": {"port": 80}, "initialDelaySeconds?": any([0, 5])},
        "volumeMounts??": [{"name": "files", "mountPath": "/files", "readOnly?": any([true, false])}],
    })
}

fn template() -> Value {
    json!({
        "metadata": {"labels": {"app": "web", "tier?": "web"}, "annotations?": strings()},
        "spec": {
            "containers": {"*": [container("main"), container("side")]},
            "volumes?": [{"name": "files", "configMap": {"name": any(["a", "b"])}}],
            "nodeSelector??": strings(), "imagePullSecrets??": [], "hostNetwork??": false, "priorityClassName??": null,
            "serviceAccountName??": "runner",
        },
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
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName??": "fast",
        "resources": {"requests": {"storage": any(["1Gi", "1024Mi", "1Gi", "2Gi"])}}})
}

fn widget() -> Value {
    json!({"spec": {
        "size?": any([0, 1, 2]),
        "colour?": {"|": ["red", "green", "red", "green", "red", null]},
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

pub(super) fn samples() -> Vec<Sample> {
    let sample = |kind, body, status, scales| Sample { kind, body, status, scales };
    let conditions = json!({"*": [{"type": "Ready", "status": any(["True", "False"])}, {"type": "Other", "status": "True"}]});
    let rollout =
        json!({"replicas": any([2, 3]), "readyReplicas?": any([0, 2]), "observedGeneration?": any([1, 2])});
    let mut job = template();
    job["spec"]["restartPolicy"] = json!("Never");
    let ports = json!({"*": [{"name": "web", "port": 80, "targetPort?": {"|": [8080, "http"]}, "protocol?": "TCP"},
        {"name": "dns", "port": 53, "protocol": "UDP"}]});
    let service = json!({"spec": {"ports": ports, "selector?": strings(), "type?": any(["ClusterIP", "NodePort"]),
        "sessionAffinity??": "ClientIP"}});
    let stateful = workload(&[
        ("serviceName??", json!("web")),
        ("volumeClaimTemplates??", json!([{"metadata": {"name": "data"}, "spec": claim_spec()}])),
    ]);
    let lease = json!({"spec": {"holderIdentity?": any(["a", "b", ""]), "leaseDurationSeconds?": any([15, 30]),
        "leaseTransitions?": any([0, 1]), "renewTime?": "2030-01-01T00:00:00.500000Z"}});
    let secret = json!({"data?": {"x?": any(["MQ==", "Mg=="]), "y?": "MQ=="}, "stringData??": strings(), "type??": "other"});
    let balancer = json!({"loadBalancer": {}, "conditions?": [{"type": "Ready", "status": any(["True", "False"]),
        "reason": "Because", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}]});
    let rules = json!({"rules?": {"*": [{"apiGroups": [""], "resources": ["pods"], "verbs": {"*": ["get", "list"]}}, {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["get"]}]}});
    let binding = json!({"roleRef": {"apiGroup?": "rbac.authorization.k8s.io", "kind": "Role", "name": any(["a", "a", "a", "b"])},
        "subjects?": {"*": [{"kind": "ServiceAccount", "name": "a"}, {"kind": "User", "name": "b"}]}});
    let backend = json!({"service": {"name": any(["a", "b"]), "port": {"number": 80}}});
    let ingress = json!({"spec": {"ingressClassName?": "main", "rules": [{"host?": "a.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]}});
    let schedule = json!({"spec": {"schedule": any(["@daily", "@hourly"]), "suspend?": any([true, false]), "jobTemplate": {"spec": {"template": job}}}});
    vec![
        sample("rbac.authorization.k8s.io/v1/Role", rules, Value::Null, false),
        sample("rbac.authorization.k8s.io/v1/RoleBinding", binding, Value::Null, false),
        sample(
            "networking.k8s.io/v1/Ingress",
            ingress,
            json!({"loadBalancer": {"ingress?": [{"hostname": "b.test"}]}}),
            false,
        ),
        sample("batch/v1/CronJob", schedule, json!({"lastScheduleTime": "2030-01-01T00:00:00Z"}), false),
        sample(MAP, json!({"data?": strings(), "immutable??": true, "unknown??": 1}), Value::Null, false),
        sample("v1/Secret", secret, Value::Null, false),
        sample("v1/Service", service, balancer, false),
        sample(CLAIM, json!({"spec": claim_spec()}), json!({"phase": "Pending"}), false),
        sample("coordination.k8s.io/v1/Lease", lease, Value::Null, false),
        sample(DEPLOYMENT, workload(&[("strategy??", json!({"type": "Recreate"}))]), rollout.clone(), true),
        sample("apps/v1/StatefulSet", stateful, rollout, true),
        sample(
            "batch/v1/Job",
            json!({"spec": {"template": job, "backoffLimit?": any([0, 3])}}),
            json!({"active": any([0, 1])}),
            false,
        ),
        sample(
            WIDGET,
            widget(),
            json!({"size?": any([1, 2]), "phase?": any(["Up", "Down"]), "conditions?": conditions}),
            true,
        ),
    ]
}
