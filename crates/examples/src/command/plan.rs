use std::{fs, io, path::PathBuf};

use clap::Args;
use kelson::object::Manifests;
use kelson_examples::operators::{self, Example};
use kelson_kube::Runner;
use tracing::Level;

use super::{Result, output};

#[derive(Args)]
pub(super) struct Plan {
    /// The owners, as YAML or JSON. `-` is standard input.
    #[arg(long = "filename", short, value_name = "FILE")]
    file: PathBuf,
    /// The namespace of the owners that name none [default: the kubeconfig's].
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
}

impl Plan {
    pub(super) async fn execute(self) -> Result {
        output::start_logging(Level::WARN)?;
        let owners = self.read()?;
        let runner = Runner::infer().await?;
        let namespace = self.namespace.as_deref().unwrap_or(runner.default_namespace());
        let plans = operators::operator(Example::ALL).plan(runner.ports(), owners, namespace).await?;
        output::print(plans.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))?;
        match plans.iter().filter(|plan| plan.error.is_some()).count() {
            0 => Ok(()),
            failed => Err(format!("{failed} of {} passes would fail", plans.len()).into()),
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
