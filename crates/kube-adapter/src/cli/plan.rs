use std::{fs, io, path::PathBuf};

use kelson::{
    Key, Kind, Operator,
    object::Manifests,
    step::{Action, FieldChange, Planned},
};
use serde_json::{Value, json};

use super::{
    Result,
    connection::Connection,
    output::{self, Form},
    program::Configure,
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Plan {
    /// The owners, as YAML or JSON. `-` is standard input.
    #[arg(long = "filename", short, value_name = "FILE")]
    file: PathBuf,
    /// The namespace of the owners that name none [default: the kubeconfig's].
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
    /// The form of the plan.
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Form,
    #[command(flatten)]
    connection: Connection,
}

impl Plan {
    pub(super) async fn execute(self, operator: Operator, configure: Configure) -> Result {
        let owners = self.read()?;
        let runner = configure(self.connection.runner().await?);
        let namespace = self.namespace.as_deref().unwrap_or(runner.default_namespace());
        let plans = operator.plan(runner.ports(), owners, namespace).await?;
        match self.output {
            Form::Text => {
                output::print(plans.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))?
            }
            Form::Json => output::print_json(&json!({"plans": plans.iter().map(plan).collect::<Vec<_>>()}))?,
        }
        let mut errors = plans.iter().filter_map(|plan| plan.error.as_ref());
        match errors.next() {
            None => Ok(()),
            Some(first) => {
                Err(format!("{} of {} passes would fail: {first}", errors.count() + 1, plans.len()).into())
            }
        }
    }

    fn read(&self) -> Result<Manifests> {
        let (source, text) = match self.file.to_str() {
            Some("-") => ("standard input".into(), io::read_to_string(io::stdin())),
            _ => (self.file.display().to_string(), fs::read_to_string(&self.file)),
        };
        let mut owners = Manifests::default();
        owners.add(&source, &text.map_err(|error| format!("cannot read {source}: {error}"))?)?;
        if owners.is_empty() {
            return Err(format!("{source} holds no objects").into());
        }
        Ok(owners)
    }
}

fn plan(plan: &kelson::controller::Plan) -> Value {
    json!({
        "controller": plan.controller,
        "owner": object(&plan.kind, &plan.key),
        "new": plan.is_new,
        "entries": plan.entries.iter().map(entry).collect::<Vec<_>>(),
        "error": plan.error.as_ref().map(|error| json!({"reason": error.reason(), "message": error.to_string()})),
    })
}

fn entry(entry: &Planned) -> Value {
    let (action, fields, why) = match &entry.action {
        Action::Create(fields) => ("create", &fields[..], None),
        Action::Change(fields) => ("change", &fields[..], None),
        Action::Delete => ("delete", &[][..], None),
        Action::Skipped => ("skipped", &[][..], None),
        Action::Unknown(why) => ("unknown", &[][..], Some(why)),
        _ => ("unknown", &[][..], None),
    };
    let field =
        |change: &FieldChange| json!({"field": change.field, "before": change.before, "after": change.after});
    json!({
        "path": entry.path,
        "object": entry.object.as_ref().map(|(kind, key)| object(kind, key)),
        "action": action,
        "fields": fields.iter().map(field).collect::<Vec<_>>(),
        "message": why,
    })
}

fn object(kind: &Kind, key: &Key) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "namespace": key.namespace(), "name": key.name()})
}
