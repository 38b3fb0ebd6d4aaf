fn main() -> std::process::ExitCode {
    kelson_kube::main({{crate_name}}::controller())
}
