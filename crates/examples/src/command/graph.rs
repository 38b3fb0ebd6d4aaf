use clap::{Args, ValueEnum};
use kelson_examples::operators::{self, Example};

use super::{Result, output};

#[derive(Args)]
pub(super) struct Graph {
    /// The kind whose operator is drawn.
    #[arg(ignore_case = true)]
    kind: Example,
    /// The language that it is drawn in.
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

impl Graph {
    pub(super) fn execute(self) -> Result {
        let graph = operators::operator(&[self.kind]).graph()?;
        match self.format {
            Format::Text => output::print(graph),
            Format::Mermaid => output::print(graph.mermaid()),
            Format::Dot => output::print(graph.dot()),
        }
    }
}
