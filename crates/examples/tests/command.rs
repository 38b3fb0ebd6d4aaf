//! The commands that need no cluster.
#![allow(clippy::unwrap_used, reason = "a failed step of a test should panic")]

use std::{
    io,
    process::{Command, Stdio},
};

use kelson_examples::operators;
use serde_json::{Value, json};

/// With an empty kubeconfig, so that it can reach no cluster.
fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kelson-examples"));
    command.args(arguments).env_clear().env("KUBECONFIG", "/dev/null").stdin(Stdio::null());
    command
}

fn printed(arguments: &[&str]) -> String {
    let output = command(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_deployed_role_is_the_printed_one() {
    let deployed = include_str!("../../../deploy/role.yaml");
    assert_eq!(printed(&["rbac"]), deployed, "run `cargo run -- rbac > deploy/role.yaml`");
}

#[test]
fn the_role_of_one_operator_lacks_the_rights_of_the_others() {
    let role = printed(&["rbac", "--only", "site", "--no-events"]);
    assert!(role.contains("sites") && !role.contains("impersonate") && !role.contains("events"), "{role}");
}

#[test]
fn the_printed_crds_read_back_as_they_are() {
    let read: Vec<Value> = serde_saphyr::from_multiple(&printed(&["crds"])).unwrap();
    assert_eq!(json!(read), json!(operators::crds()));
}

#[test]
fn a_kind_is_drawn_in_each_format() {
    assert!(printed(&["graph", "Site"]).starts_with("site: controller"));
    assert!(printed(&["graph", "Shop"]).contains("(needs cache/server)"));
    assert!(printed(&["graph", "site", "--format", "mermaid"]).starts_with("flowchart LR"));
    assert!(printed(&["graph", "extension", "--format", "dot"]).starts_with("digraph {"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let output = command(&["crds"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_mistake_is_named_and_fails_the_command() {
    for (arguments, cause) in [
        (&["run", "--only", "site,blog"][..], "'blog'"),
        (&["run", "--concurrency", "0"], "--concurrency"),
        (&["run", "--selector", "a in b)"], "invalid label selector"),
        (&["run", "--namespace", "Not/One"], r#""Not/One" cannot be a namespace"#),
        (&["run", "--leader-elect", "--lease-name", "a b"], "cannot name a Lease"),
        (&["graph", "Blog"], "possible values"),
        (&["plan", "-f", "missing.yaml"], "cannot read missing.yaml"),
        (&["plan", "-f", "-"], "standard input holds no objects"),
    ] {
        let output = command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{arguments:?}: {message}");
    }
}
