use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        batch::v1::{Job, JobSpec},
        core::v1::{
            ConfigMap, Container, EnvVar, Namespace, PodSpec, PodTemplateSpec, ResourceRequirements, Service,
            ServicePort, ServiceSpec,
        },
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector},
};
use kelson::{port::Propagation, prelude::*};
use kube::core::{ObjectMeta, ResourceExt};

use super::Site;
use crate::blocks::{Endpoint, redis};

/// A namespace takes mirrors only if this label is `true` on it.
pub const ACCEPTS_MIRRORS: &str = "demo.kelson.example/accepts-mirrors";

/// Holds a Site until its mirror is gone.
pub const MIRROR_FINALIZER: &str = "demo.kelson.example/mirror";

/// The Site operator.
pub fn controller() -> Controller<Site> {
    let tree = sequence![
        step("settings", load_settings).reads::<ConfigMap>(),
        Child::new("content", content),
        redis().mount("cache", |site: &Site| site.spec.cache.clone()).stash(Cache),
        Child::new("server", server).condition("ServerReady"),
        Child::new("service", service),
        Child::new("warmup", warmup).recreate(Propagation::Background).condition("WarmedUp"),
        Child::new_async("mirror", mirror)
            .reads::<Namespace>()
            .finalizer(MIRROR_FINALIZER)
            .condition("Mirrored")
            .reflect(mirror_status),
    ];
    Controller::new("site", tree)
        .conditions(|site| &mut site.status.get_or_insert_default().conditions)
        .observed_generation(|site| &mut site.status.get_or_insert_default().observed_generation)
        .advisory_condition("WarmedUp")
}

/// The entries of `settingsFrom`. It is not stashed while that ConfigMap is missing.
struct Settings(BTreeMap<String, String>);

/// The output of the `cache` block. It is not stashed while that is coming up.
struct Cache(Option<Endpoint>);

async fn load_settings(cx: &Context, site: &mut Site) -> Result {
    let Some(name) = &site.spec.settings_from else {
        cx.stash(Settings(BTreeMap::new()));
        return Ok(());
    };
    if let Some(settings) = cx.track_and_get::<ConfigMap>(name).await? {
        cx.stash(Settings(settings.data.unwrap_or_default()));
    }
    Ok(())
}

fn content(_: &Context, site: &Site) -> Result<ConfigMap> {
    Ok(pages(site, named(site)))
}

fn server(cx: &Context, site: &Site) -> Result<Desired<Deployment>> {
    let Some(settings) = cx.stashed::<Settings>() else {
        let name = site.spec.settings_from.as_deref().unwrap_or_default();
        return Ok(Desired::hold(format!("ConfigMap {name} does not exist")));
    };
    let Some(cache) = cx.stashed::<Cache>() else { return Ok(Desired::hold("the cache is not ready")) };
    let variable = |(name, value): (&String, &String)| EnvVar {
        name: name.clone(),
        value: Some(value.clone()),
        value_from: None,
    };
    let env: Vec<_> =
        settings.0.iter().map(variable).chain(cache.0.iter().flat_map(|cache| cache.env("CACHE"))).collect();
    let container = Container {
        name: "server".into(),
        image: Some(site.spec.image.clone()),
        env: Some(env).filter(|env| !env.is_empty()),
        resources: site.spec.cpu.clone().map(|cpu| ResourceRequirements {
            limits: Some([("cpu".into(), Quantity(cpu))].into()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let spec = DeploymentSpec {
        replicas: site.spec.replicas,
        selector: LabelSelector { match_labels: Some(labels(site)), ..Default::default() },
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: Some(labels(site)), ..Default::default() }),
            spec: Some(PodSpec { containers: vec![container], ..Default::default() }),
        },
        ..Default::default()
    };
    Ok(Desired::Object(Deployment { metadata: named(site), spec, status: None }))
}

fn service(_: &Context, site: &Site) -> Result<Option<Service>> {
    Ok(site.spec.expose.then(|| Service {
        metadata: named(site),
        spec: Some(ServiceSpec {
            cluster_ip: Some("None".into()),
            selector: Some(labels(site)),
            ports: Some(vec![ServicePort { port: 80, ..Default::default() }]),
            ..Default::default()
        }),
        status: None,
    }))
}

fn warmup(_: &Context, site: &Site) -> Result<Option<Job>> {
    Ok(site.spec.warmup.then(|| {
        let container = Container {
            name: "warmup".into(),
            image: Some(site.spec.image.clone()),
            command: Some(vec!["true".into()]),
            ..Default::default()
        };
        let pod = PodSpec {
            containers: vec![container],
            restart_policy: Some("Never".into()),
            ..Default::default()
        };
        Job {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-warmup-", site.name_any())),
                ..Default::default()
            },
            spec: Some(JobSpec {
                template: PodTemplateSpec { metadata: None, spec: Some(pod) },
                ..Default::default()
            }),
            status: None,
        }
    }))
}

async fn mirror(view: &View, site: &Site) -> Result<Option<ConfigMap>> {
    let Some(target) = &site.spec.mirror_to else { return Ok(None) };
    let namespace = view.get::<Namespace>(target).await?;
    let accepts = namespace.is_some_and(|namespace| {
        namespace.labels().get(ACCEPTS_MIRRORS).is_some_and(|label| label == "true")
    });
    let name = format!("{}-{}", site.namespace().unwrap_or_default(), site.name_any());
    Ok(accepts.then(|| {
        pages(site, ObjectMeta { name: Some(name), namespace: Some(target.clone()), ..Default::default() })
    }))
}

fn mirror_status(cx: &Context, site: &mut Site, mirror: &Report<ConfigMap>) {
    if let (Some(target), None, true) = (&site.spec.mirror_to, mirror.object(), mirror.readiness().is_ready())
    {
        let why = format!("there is no namespace {target} with the label {ACCEPTS_MIRRORS}=true");
        cx.set_condition("Mirrored", Verdict::no("NotAccepted").because(why));
    }
}

fn pages(site: &Site, metadata: ObjectMeta) -> ConfigMap {
    ConfigMap {
        metadata,
        data: Some(site.spec.pages.clone()).filter(|pages| !pages.is_empty()),
        ..Default::default()
    }
}

fn named(site: &Site) -> ObjectMeta {
    ObjectMeta { name: Some(site.name_any()), ..Default::default() }
}

fn labels(site: &Site) -> BTreeMap<String, String> {
    [("demo.kelson.example/site".into(), site.name_any())].into()
}
