//! The pattern of a Pod's template. Each union in it takes any of its arms, so that managers swap and mix them.

use serde_json::{Value, json};

use super::dice::{any, mostly, strings};

fn handler() -> Value {
    any([
        json!({"httpGet": {"port": mostly(80, "80"), "scheme??": "https"}, "initialDelaySeconds?": any([0, 5])}),
        json!({"tcpSocket": {"port": any([json!(80), json!("web")])}, "successThreshold??": 2}),
        json!({"exec": {"command": mostly(json!(["true"]), json!([]))}, "grpc??": {"port": 81}}),
    ])
}

fn container(name: &str) -> Value {
    let source = any([
        json!({"fieldRef": {"fieldPath": mostly("metadata.name", "name")}}),
        json!({"secretKeyRef": {"name": "a", "key": "a"}}),
    ]);
    let swapped = any([json!({"name": "C", "valueFrom": source}), json!({"name": "C", "value": "1"})]);
    json!({
        "name": name,
        "image": any(["app:1", "app:2", "app"]),
        "imagePullPolicy??": any(["Never", "never"]),
        "args?": {"*": ["-a", "-b"]},
        "env?": {"*": [{"name": "A", "value": any(["1", "2", ""])}, {"name": mostly("B", "A"), "value?": "1"}, swapped]},
        "envFrom??": [{"configMapRef?": {"name": "a"}, "secretRef?": {"name": "a"}}],
        "ports?": {"*": [{"containerPort": any([80, 81]), "name?": "web", "protocol?": "TCP"},
            {"containerPort": 53, "protocol": mostly("UDP", "udp")}]},
        "resources?": {"limits?": {"cpu?": any(["1000m", "1", "0.5"]), "memory?": any(["0.5Gi", "512Mi", "1G"])},
            "requests??": {"cpu": "750m"}},
        "readinessProbe?": handler(),
        "livenessProbe??": handler(),
        "lifecycle??": {"preStop": {"httpGet?": {"port": 80}, "sleep?": {"seconds": 1}}},
        "volumeMounts??": [{"name": "files", "mountPath": "/files", "readOnly?": any([true, false])}],
    })
}

pub(super) fn template() -> Value {
    let volume = any([
        json!({"name": "files", "configMap": {"name": any(["a", "b"])}, "secret??": {"secretName": "a"}}),
        json!({"name": "files", "secret": {"secretName": "a"}}),
        json!({"name": "files", "emptyDir?": {}}),
    ]);
    json!({
        "metadata": {"labels": {"app": "web", "tier?": "web"}, "annotations?": strings()},
        "spec": {
            "containers": {"*": [container("main"), container("side")]},
            "volumes?": [volume],
            "nodeSelector??": strings(), "imagePullSecrets??": [], "hostNetwork??": false, "priorityClassName??": null,
            "serviceAccountName??": "runner", "dnsPolicy??": any(["Default", "default"]),
            "tolerations??": [{"key?": "a", "operator?": "Exists", "value?": "b"}],
        },
    })
}
