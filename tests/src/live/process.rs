use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Kubeconfig, control_plane::serial, wait};

/// Where cargo puts `kelson-examples`: beside this program or, for a test, one directory up.
pub fn examples_binary() -> PathBuf {
    let this = env::current_exe().expect("this program has a path");
    let mut places = this.ancestors().skip(1).take(2).map(|dir| dir.join("kelson-examples"));
    places.find(|path| path.is_file()).expect("kelson-examples is built, as scripts/live-tests does")
}

/// What a command of `kelson-examples` prints. It must succeed.
pub async fn examples_output(arguments: &[&str], kubeconfig: Option<&Kubeconfig>) -> String {
    let file = kubeconfig.map_or_else(|| "/dev/null".into(), Kubeconfig::file);
    let mut command = tokio::process::Command::from(command(examples_binary(), arguments, &file));
    let output = tokio::time::timeout(wait::DEADLINE, command.kill_on_drop(true).output()).await;
    let output = output.expect("kelson-examples ends in time").expect("kelson-examples runs");
    assert!(
        output.status.success(),
        "kelson-examples {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

/// A command that can reach the cluster of `kubeconfig`, and no other.
fn command(program: impl AsRef<OsStr>, arguments: &[&str], kubeconfig: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).env("KUBECONFIG", kubeconfig);
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// An operator in a process of its own. Dropping it kills it and, if the test is failing, shows its log.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `kelson-examples` with these arguments, such as `["run", "--only", "site"]`.
    pub fn examples(kubeconfig: &Kubeconfig, arguments: &[&str]) -> Self {
        Self::start(examples_binary(), kubeconfig, arguments)
    }

    /// As [`examples`](Self::examples), after a shell command such as `ulimit -n 256`.
    pub fn examples_after(setup: &str, kubeconfig: &Kubeconfig, arguments: &[&str]) -> Self {
        let (script, program) = (format!(r#"{setup} && exec "$0" "$@""#), examples_binary());
        Self::start("sh", kubeconfig, &[&["-c", &script, &program.to_string_lossy()], arguments].concat())
    }

    /// Starts any program that reads `$KUBECONFIG`.
    pub fn start(program: impl AsRef<OsStr>, kubeconfig: &Kubeconfig, arguments: &[&str]) -> Self {
        let log = kubeconfig.dir().join(format!("process-{}.log", serial()));
        let output = || File::options().create(true).append(true).open(&log).expect("the log can be written");
        let child =
            command(&program, arguments, &kubeconfig.file()).stdout(output()).stderr(output()).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", program.as_ref())),
            log,
        }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How many files and sockets it has open. It needs Linux.
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).expect("the process is in /proc").count()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    /// Waits until it prints a line that contains `text`, and returns the line.
    pub async fn wait_for_log(&self, text: &str) -> String {
        let line = || async {
            self.log()
                .split_inclusive('\n')
                .find(|line| line.contains(text) && line.ends_with('\n'))
                .map(String::from)
        };
        wait::polling(&format!("{text:?} in the log"), line).await
    }

    /// Where it serves metrics and probes, for one started with `--metrics-addr 127.0.0.1:0`.
    pub async fn metrics_addr(&self) -> SocketAddr {
        let line = self.wait_for_log("serving metrics and probes").await;
        let addr = line.rsplit_once("addr=").and_then(|(_, addr)| addr.trim().parse().ok());
        addr.unwrap_or_else(|| panic!("no address in {line:?}"))
    }

    /// Sends it a signal, such as `TERM`, `INT`, `STOP` or `CONT`.
    pub fn signal(&mut self, name: &str) {
        // Until it is reaped, its id cannot pass to another process.
        assert!(self.is_running(), "the process has already ended");
        let sent =
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send {name}");
    }

    /// Sends SIGTERM, and waits until it ends.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.exit().await
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// Whether it has not ended.
    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Waits until it ends.
    pub async fn exit(&mut self) -> ExitStatus {
        wait::polling("the process to end", || std::future::ready(self.child.try_wait().ok().flatten())).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- end of the log of process {}\n{}",
                self.id(),
                lines[lines.len().saturating_sub(100)..].join("\n")
            );
        }
    }
}

/// The status and body of a plain HTTP GET; none if the connection fails.
pub async fn http_get(addr: SocketAddr, path: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(addr).await.ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
}
