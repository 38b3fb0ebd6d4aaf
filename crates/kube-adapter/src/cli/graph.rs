use kelson::Operator;

use super::{Result, names, output};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Graph {
    /// The kind or controller to draw [default: all].
    kind: Option<String>,
    /// The language that it is drawn in.
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

impl Graph {
    pub(super) fn execute(self, operator: Operator) -> Result {
        let graph = names::only(operator, self.kind.as_slice())?.graph()?;
        match self.format {
            Format::Text => output::print(graph),
            Format::Mermaid => output::print(graph.mermaid()),
            Format::Dot => output::print(graph.dot()),
        }
    }
}
