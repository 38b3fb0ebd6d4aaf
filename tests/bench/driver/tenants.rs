//! Kelson alone, on a big, slow, shared cluster. Each load has a control plane of its own, and a fixed target.

use std::{fmt::Write, time::Duration};

use clap::ValueEnum;
use k8s_openapi::api::core::v1::ConfigMap;
use kelson::object::Manifests;
use kelson_examples::extension::Extension;
use kelson_tests::{
    bundles::{self, grant, map, object, rules, widgets, within},
    live::{
        Process,
        loads::{Shared, metric, until_idle},
        wait,
    },
    tenants::{self, neighbour, tenant},
};
use kube::{Api, api::Patch};
use serde_json::{Value, json};

use crate::{
    results::Number,
    usage::{cpu, memory, reset_peak},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Load {
    /// Sockets, restarts and a failover with 300 Extensions.
    Accounts,
    /// 1,000 Extensions with 256 open files.
    OpenFiles,
    /// Watches of 1,000 Sites that each track a ConfigMap.
    Tracking,
    /// Memory of one tracked ConfigMap beside 300 large ones.
    Neighbours,
    /// Memory of the bundles that are dearest for their size.
    Bundles,
    /// An edit beside a tenant whose webhook hangs.
    Webhook,
    /// A connection that goes silent.
    Silence,
    /// CPU of a harmless change to one of 1,000 objects.
    Harmless,
    /// Writes during a rollout.
    Rollout,
}

struct Table(String);

impl Table {
    fn row(&mut self, measure: &str, value: f64, limit: f64) {
        let outcome = if value <= limit { "met" } else { "**missed**" };
        let row = format!("| {measure} | {} | at most {}: {outcome} |", Number(value), Number(limit));
        eprintln!("{row}");
        _ = writeln!(self.0, "{row}");
    }
}

/// Runs the loads, and gives one Markdown table.
pub(crate) async fn measure(loads: &[Load]) -> String {
    let mut table =
        Table("| on a shared cluster | Kelson | against its target |\n| --- | ---: | --- |\n".into());
    for load in Load::value_variants().iter().filter(|load| loads.is_empty() || loads.contains(load)) {
        let (shared, table) = (&Shared::start().await, &mut table);
        match load {
            Load::Accounts => accounts(shared, table).await,
            Load::OpenFiles => open_files(shared, table).await,
            Load::Tracking => tracking(shared, table).await,
            Load::Neighbours => neighbours(shared, table).await,
            Load::Bundles => dear_bundles(shared, table).await,
            Load::Webhook => webhook(shared, table).await,
            Load::Silence => silence(shared, table).await,
            Load::Harmless => harmless(shared, table).await,
            Load::Rollout => rollout(shared, table).await,
        }
    }
    table.0
}

async fn leader(shared: &Shared) -> Process {
    let operator = shared.run(&shared.account, &["--leader-elect", "--no-events"]).await;
    operator.wait_for_log(": leading").await;
    operator
}

async fn accounts(shared: &Shared, table: &mut Table) {
    let (audit, operator) = (shared.plane.audit(), leader(shared).await);
    let at_start = operator.descriptors() as f64;
    shared.add_extensions(0..300).await;
    table.row(
        "300 Extensions: descriptors beyond those at start-up",
        operator.descriptors() as f64 - at_start,
        32.0,
    );
    until_idle(&operator, 0.0).await;
    let writes = shared.restart_api_server(&operator, audit.open_watches().len()).await;
    table.row("300 Extensions: writes at a restart of the API server", writes.len() as f64, 0.0);
    let (mut successor, lists) = shared.fail_over(operator, 300).await;
    table.row("300 Extensions: lists at a failover", lists.len() as f64, 0.0);
    successor.terminate().await;
    let writes = shared.start_with_slow_lists(Duration::from_secs(10), 300).await;
    table.row("300 Extensions: writes at a restart with lists of 10 s", writes.len() as f64, 0.0);
}

async fn open_files(shared: &Shared, table: &mut Table) {
    let operator = leader(shared).await;
    shared.add_extensions(0..1000).await;
    table.row(
        "1,000 Extensions, all ready under `ulimit -n 256`: descriptors",
        operator.descriptors() as f64,
        256.0,
    );
    table.row(
        "1,000 Extensions: losses of the Lease",
        operator.log().matches("no longer leading").count() as f64,
        0.0,
    );
}

async fn tracking(shared: &Shared, table: &mut Table) {
    let (audit, _operator) = (shared.plane.audit(), leader(shared).await);
    shared.add_sites(1000).await;
    table.row("1,000 Sites that track a ConfigMap each: watches", audit.open_watches().len() as f64, 20.0);
}

async fn neighbours(shared: &Shared, table: &mut Table) {
    let operator = leader(shared).await;
    // The first Site pays for what every Site needs.
    shared.publish(1, "page").await;
    shared.plane.apply_groups([tenant(0, [])]).await;
    let large = |number| vec![within(&tenants::namespace(0), neighbour(number, 900_000))];
    shared.plane.apply_groups((0..300).map(large)).await;
    let before = reset_peak(operator.id());
    shared.plane.apply_groups([tenants::with_settings(0)]).await;
    until_idle(&operator, 2.0).await;
    table.row(
        "one tracked ConfigMap beside 300 of 900 kB: peak MiB more",
        memory(operator.id(), "VmHWM") - before,
        5.0,
    );
}

/// The text of the largest size that the reader takes, and that fits an Extension.
fn largest(text: impl Fn(usize) -> String) -> String {
    let fits = |size: &usize| {
        Some(text(*size)).is_some_and(|text| text.len() < 1 << 20 && Manifests::parse(&text).is_ok())
    };
    let sizes: Vec<_> = (1..2000).map(|size| size * 50).collect();
    text(sizes[sizes.partition_point(fits) - 1])
}

fn widget(name: usize, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: parts.example/v1, kind: Widget, metadata: {{name: w{name}}}, spec: {spec}}}\n"
    )
}

fn with_bundle(number: usize, text: &str) -> Vec<Value> {
    let [role, binding] = grant("Role", (&tenants::namespace(number), "installer"), rules(&["widgets"]));
    let mut extension = bundles::extension("bundle", &[]);
    extension.spec.manifests = Some(text.into());
    tenant(number, [object("v1/ServiceAccount", "installer"), role, binding, json!(extension)])
}

async fn dear_bundles(shared: &Shared, table: &mut Table) {
    shared.plane.apply(widgets("parts.example", &["v1"])).await;
    let nested = "{a: ".repeat(10) + "1" + &"}".repeat(10);
    let aliased = |count| format!("{{first: &a {nested}, rest: [{}]}}", "*a,".repeat(count));
    let keyed = |count| (0..count).map(|key| format!("k{key}: {{a: 1}},")).collect::<String>();
    let shapes = [
        ("one object of aliases", largest(|count| widget(0, &aliased(count)))),
        ("one object of small maps", largest(|count| widget(0, &format!("{{{}}}", keyed(count))))),
        (
            "24 objects of aliases",
            largest(|count| (0..24).map(|name| widget(name, &aliased(count / 10))).collect()),
        ),
        ("tiny objects", largest(|count| (0..count).map(|name| widget(name, "{}")).collect())),
    ];
    for (number, (shape, text)) in shapes.iter().enumerate() {
        let namespace = tenants::namespace(number);
        shared.plane.apply_groups([with_bundle(number, &widget(0, "{}"))]).await;
        let operator = &shared.run(&shared.account, &["--no-events", "--namespace", &namespace]).await;
        until_idle(operator, 1.0).await;
        let before = reset_peak(operator.id());
        shared.plane.apply_groups([with_bundle(number, text)]).await;
        let extensions = Api::<Extension>::namespaced(shared.plane.client(), &namespace);
        wait::condition(&extensions, "bundle", "Ready", "True").await;
        // A pass that finds the objects there compares them, which takes other memory than making them.
        touch(operator, &extensions, "bundle").await;
        let cached = metric(operator, "kelson_cached_bytes").await / f64::from(1 << 20);
        let measure = format!(
            "the largest bundle of {shape}, {} kB: peak MiB more, beyond the cache",
            text.len() / 1000
        );
        table.row(&measure, memory(operator.id(), "VmHWM") - before - cached, 32.0);
        extensions
            .patch("bundle", &Default::default(), &annotation("kelson.dev/paused", "true"))
            .await
            .expect("it exists");
    }
    let operator = shared.run(&shared.account, &["--no-events"]).await;
    shared.plane.apply_groups((10..42).map(|number| with_bundle(number, &shapes[0].1))).await;
    shared.plane.until_owners::<Extension>(32 + shapes.len(), "True").await;
    table.row(
        "32 tenants with the first of those at once: peak MiB in all",
        memory(operator.id(), "VmHWM"),
        512.0,
    );
}

fn annotation(key: &str, value: &str) -> Patch<Value> {
    Patch::Merge(json!({"metadata": {"annotations": {key: value}}}))
}

/// Annotates an owner, and waits for the pass that follows.
async fn touch(operator: &Process, extensions: &Api<Extension>, name: &str) {
    let passes = metric(operator, "controller_runtime_reconcile_total").await;
    extensions
        .patch(name, &Default::default(), &annotation("note", &passes.to_string()))
        .await
        .expect("it exists");
    until_idle(operator, passes + 1.0).await;
}

async fn webhook(shared: &Shared, table: &mut Table) {
    let (took, _) = shared.edit_beside_a_hanging_tenant(&leader(shared).await, 100).await;
    table.row("an edit beside 100 owners behind a webhook that hangs, s", took.as_secs_f64(), 1.0);
}

async fn silence(shared: &Shared, table: &mut Table) {
    let proxy = shared.plane.proxy().await;
    let _operator = shared.run(&shared.account.clone().through(&proxy), &[]).await;
    shared.publish(0, "before").await;
    proxy.black_hole();
    proxy.restore();
    table.row(
        "an edit just after the connections go silent, s",
        shared.publish(0, "after").await.as_secs_f64(),
        45.0,
    );
}

async fn harmless(shared: &Shared, table: &mut Table) {
    let (operator, namespace) = (leader(shared).await, tenants::namespace(0));
    let content: Vec<_> = (0..1000).map(|number| map(&format!("m{number}"))).collect();
    shared.plane.apply_groups([tenants::with_extension(0, &content)]).await;
    shared.plane.until_owners::<Extension>(1, "True").await;
    let (extensions, maps) = (
        Api::<Extension>::namespaced(shared.plane.client(), &namespace),
        Api::<ConfigMap>::namespaced(shared.plane.client(), &namespace),
    );
    // Each is spaced so that none shares a pass with the next. The owner's annotation costs a whole pass.
    let (mut used, pause) = (Vec::new(), Duration::from_millis(500));
    for is_owner in [false, true] {
        let before = cpu(operator.id());
        for round in 0..20 {
            let (options, note) = (Default::default(), annotation("note", &round.to_string()));
            match is_owner {
                true => extensions.patch("bundle", &options, &note).await.map(drop),
                false => maps.patch("m0", &options, &note).await.map(drop),
            }
            .expect("it exists");
            tokio::time::sleep(pause).await;
        }
        used.push(cpu(operator.id()).saturating_sub(before).as_secs_f64());
    }
    table.row("CPU of annotating one of 1,000 objects, against that of a whole pass", used[0] / used[1], 0.1);
}

async fn rollout(shared: &Shared, table: &mut Table) {
    let [status, events] = shared.roll_out(&shared.run(&shared.account, &[]).await).await;
    table.row("a rollout of ten Pods: writes of the status", status as f64, 4.0);
    table.row("a rollout of ten Pods: writes of events", events as f64, 3.0);
}
