//! Validation of Jobs and CronJobs.

use serde_json::json;

use super::{Part, pod, workload::check_selects_template};

pub(super) fn check(job: Part<'_>) {
    let spec = job.at("spec");
    spec.at("selector").require("");
    check_selects_template(spec);
    check_generated_selector(job);
    check_spec(spec);
}

/// A Job selects its Pods by its own UID, unless it says that it has a selector of its own.
fn check_generated_selector(job: Part<'_>) {
    const UID: &str = "batch.kubernetes.io/controller-uid";
    let (spec, uid, name) = (job.at("spec"), job.at("metadata.uid"), job.at("metadata.name"));
    if spec.value["manualSelector"] == true || !spec.at("selector").is_set() {
        return;
    }
    let labels = spec.at("template.metadata.labels");
    for (key, wanted) in
        [("controller-uid", uid), ("job-name", name), (UID, uid), ("batch.kubernetes.io/job-name", name)]
    {
        let (label, why) = (labels.key("", key), format!("must be '{}'", wanted.text()));
        if label.require(&why) && label.value != wanted.value {
            label.showing(labels.value).invalid(&why);
        }
    }
    if spec.value["selector"]["matchLabels"] != json!({UID: uid.value}) {
        spec.at("selector").invalid("`selector` not auto-generated");
    }
}

fn check_spec(spec: Part<'_>) {
    spec.not_negative(&[
        "parallelism",
        "completions",
        "activeDeadlineSeconds",
        "backoffLimit",
        "ttlSecondsAfterFinished",
    ]);
    let mode = spec.at("completionMode");
    mode.one_of(&["NonIndexed", "Indexed"]);
    match mode.text() {
        "Indexed" => _ = spec.at("completions").require("when completion mode is Indexed"),
        _ => {
            let indexed = ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"];
            indexed
                .iter()
                .filter_map(|field| spec.get(field))
                .for_each(|it| it.invalid("requires indexed completion mode"));
        }
    }
    pod::check_template(spec.at("template"));
    match spec.at("template.spec.restartPolicy") {
        policy if policy.value == "Always" => policy.required(r#"valid values: "OnFailure", "Never""#),
        policy if policy.value == "OnFailure" && spec.at("podFailurePolicy").is_set() => {
            policy.invalid(r#"only "Never" is supported when podFailurePolicy is specified"#);
        }
        policy => policy.one_of(&["OnFailure", "Never"]),
    }
}

pub(super) fn check_cron_job(object: Part<'_>) {
    let (spec, name) = (object.at("spec"), object.at("metadata.name"));
    if name.text().len() > 52 {
        name.invalid("must be no more than 52 characters");
    }
    let schedule = spec.at("schedule");
    if schedule.require("") {
        check_schedule(schedule);
    }
    spec.not_negative(&["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"]);
    check_spec(spec.at("jobTemplate.spec"));
    if let Some(selector) = spec.get("jobTemplate.spec.selector") {
        selector.invalid("`selector` will be auto-generated");
    }
}

/// Checks the number of fields, and not their ranges.
fn check_schedule(schedule: Part<'_>) {
    const NAMED: [&str; 7] =
        ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
    let (text, fields) = (schedule.text(), Vec::from_iter(schedule.text().split_whitespace()));
    if text.contains("TZ") {
        schedule.invalid("cannot use TZ or CRON_TZ in schedule, use timeZone field instead");
    } else if text.starts_with('@') {
        if !NAMED.contains(&text) && !text.starts_with("@every ") {
            schedule.invalid(&format!("unrecognized descriptor: {text}"));
        }
    } else if fields.len() != 5 {
        schedule.invalid(&format!(
            "expected exactly 5 fields, found {}: [{}]",
            fields.len(),
            fields.join(" ")
        ));
    }
}
