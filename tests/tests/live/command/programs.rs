//! Running a program to its end.

use std::{ffi::OsStr, process::Stdio};

use kelson_tests::live::{Kubeconfig, examples_binary};
use tokio::process::Command;

/// A command that can reach the cluster of `kubeconfig`, and no other.
pub(super) fn command(program: impl AsRef<OsStr>, kubeconfig: &Kubeconfig) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", kubeconfig.file()).stdin(Stdio::null()).kill_on_drop(true);
    for name in ["HTTPS_PROXY", "https_proxy", "KUBERNETES_SERVICE_HOST", "RUST_LOG", "NO_COLOR"] {
        command.env_remove(name);
    }
    command
}

/// What a command prints. It must succeed.
pub(super) async fn printed(command: &mut Command) -> String {
    let shown = format!("{:?}", command.as_std());
    let output = command.output().await.unwrap_or_else(|error| panic!("cannot run {shown}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{shown}:\n{stdout}\n{stderr}");
    stdout
}

/// The one line with which a command of `kelson-examples` fails.
pub(super) async fn refusal(kubeconfig: &Kubeconfig, arguments: &[&str]) -> String {
    let output = command(examples_binary(), kubeconfig).args(arguments).output().await.unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && message.lines().count() == 1, "{arguments:?}: {message}");
    message
}
