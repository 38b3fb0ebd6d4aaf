use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, PersistentVolumeClaim, Secret, Service},
};
use kelson::{
    block::{Claim, Rollout},
    prelude::*,
};
use kube::core::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};

use super::{Endpoint, endpoint::password_env};

const PORT: u16 = 6379;

/// A Redis: one to deploy, with `image` and `storage`, or an `external` one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RedisSpec {
    /// The image to deploy.
    pub image: Option<String>,
    /// The size of its volume, such as `1Gi`.
    pub storage: Option<String>,
    /// Whether the volume and the password outlive their owner.
    #[serde(default)]
    pub retain: bool,
    /// A Redis that runs elsewhere. It wins over `image`, and nothing is deployed.
    pub external: Option<External>,
}

/// The address of a Redis that runs elsewhere.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct External {
    /// Its host.
    pub host: String,
    /// Its port.
    pub port: u16,
}

/// A Redis, deployed or external. Both are nested blocks with the same output.
pub fn redis() -> Block<RedisSpec, Endpoint> {
    Block::choice(|cases| {
        cases.case(external(), |spec: &RedisSpec| spec.external.clone());
        cases.case(deployed(), |spec| {
            Some(Deployed { image: spec.image.clone()?, storage: spec.storage.clone()?, retain: spec.retain })
        });
        cases.refusal("give either image and storage, or external");
    })
}

fn external() -> Block<External, Endpoint> {
    Block::new(|b| {
        b.output((), |scope, ()| {
            let External { host, port } = scope.input();
            Ok(Endpoint { host: host.clone(), port: *port, secret: None })
        })
    })
}

struct Deployed {
    image: String,
    storage: String,
    retain: bool,
}

fn deployed() -> Block<Deployed, Endpoint> {
    Block::new(|b| {
        let config = b.config_map("config", (), |_, ()| Ok([("redis.conf", "dir /data\nappendonly yes\n")]));
        let password = b
            .generate("password", (), |scope, (), keys| {
                keys.keep("password", || scope.random_text(32)).map(drop)
            })
            .retain_if(|redis: &Deployed| redis.retain);
        let data = b.claim("data", |redis| Claim::new(&redis.storage)).retain_if(|redis| redis.retain);
        let server = b.manage("server", (config, password, data), server);
        let service = b.manage("service", server, service);
        b.output((service, password), |_, (service, password)| {
            let host = format!("{}.{}.svc", service.name_any(), service.namespace().unwrap_or_default());
            Ok(Endpoint { host, port: PORT, secret: Some(password) })
        })
    })
}

fn server(
    scope: &Scope<Deployed>,
    (config, password, data): (ConfigMap, Secret, PersistentVolumeClaim),
) -> Result<Deployment> {
    let mut template = from_value(json!({
        "metadata": {"labels": scope.labels()},
        "spec": {
            "containers": [{
                "name": "redis",
                "image": scope.input().image,
                "args": ["/etc/redis/redis.conf", "--requirepass", "$(REDIS_PASSWORD)"],
                "env": [password_env("REDIS_PASSWORD", &password)],
                "ports": [{"containerPort": PORT}],
                "volumeMounts": [{"name": "config", "mountPath": "/etc/redis"}, {"name": "data", "mountPath": "/data"}],
            }],
            "volumes": [
                {"name": "config", "configMap": {"name": config.name_any()}},
                {"name": "data", "persistentVolumeClaim": {"claimName": data.name_any()}},
            ],
        },
    }))?;
    Rollout::new().on(&config).on(&password).stamp(&mut template)?;
    // Two Pods cannot share the volume.
    let spec = json!({"replicas": 1, "strategy": {"type": "Recreate"}, "selector": scope.selector(), "template": template});
    Ok(from_value(json!({"metadata": {}, "spec": spec}))?)
}

fn service(_: &Scope<Deployed>, server: Deployment) -> Result<Service> {
    let spec =
        json!({"selector": server.spec.selector.match_labels, "ports": [{"name": "redis", "port": PORT}]});
    Ok(from_value(json!({"metadata": {}, "spec": spec}))?)
}
