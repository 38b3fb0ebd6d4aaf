use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use jiff::Timestamp;
use serde_json::Value;

use super::wait;

/// The server's own record of requests, from some moment on.
///
/// It covers the user `operator` and all ServiceAccounts. On the shared control plane it has other tests'
/// requests too, so filter by user or namespace.
pub struct Audit {
    path: PathBuf,
    start: u64,
}

/// One request. A watch has two entries with one `id`: when it opens, and when it closes.
#[derive(Debug, Clone)]
pub struct AuditEntry {
    /// Identifies the request.
    pub id: String,
    /// Who authenticated.
    pub user: String,
    /// Whose rights were used: the impersonated user if there is one, else `user`.
    pub acting_as: String,
    /// The RBAC verb.
    pub verb: String,
    /// The resource, such as `deployments`; empty for discovery.
    pub resource: String,
    /// The subresource, or empty.
    pub subresource: String,
    /// The namespace, or empty.
    pub namespace: String,
    /// The name, or empty.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The HTTP status.
    pub code: u64,
    /// When the request arrived.
    pub received: Timestamp,
    /// When this entry was made.
    pub logged: Timestamp,
    /// Whether the request is over.
    pub complete: bool,
}

impl Audit {
    pub(super) fn from_now(path: PathBuf) -> Self {
        let start = fs::metadata(&path).map_or(0, |file| file.len());
        Self { path, start }
    }

    /// The entries so far. The server logs a request as it finishes its reply, so the very last may be missing.
    pub fn entries(&self) -> Vec<AuditEntry> {
        let mut file = File::open(&self.path).expect("the control plane has an audit log");
        file.seek(SeekFrom::Start(self.start)).expect("the audit log can be read");
        // The first and the last line may have been caught half written.
        let lines = BufReader::new(file).split(b'\n').map(|line| line.expect("the audit log can be read"));
        lines.filter_map(|line| AuditEntry::read(&serde_json::from_slice(&line).ok()?)).collect()
    }

    /// How many bytes have been logged so far: a cheap way to see that nothing is happening.
    pub fn size(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |file| file.len() - self.start)
    }

    /// The entries so far that pass `test`.
    pub fn matching(&self, test: impl Fn(&AuditEntry) -> bool) -> Vec<AuditEntry> {
        self.entries().into_iter().filter(test).collect()
    }

    /// Waits for the first entry that passes `test`.
    pub async fn wait_for(&self, test: impl Fn(&AuditEntry) -> bool) -> AuditEntry {
        wait::polling("an entry in the audit log", || async { self.entries().into_iter().find(&test) }).await
    }

    /// The watches that were opened and have not closed.
    pub fn open_watches(&self) -> Vec<AuditEntry> {
        let mut open = Vec::new();
        for entry in self.entries() {
            if entry.opens_watch() {
                open.push(entry);
            } else if entry.closes_watch() {
                open.retain(|watch| watch.id != entry.id);
            }
        }
        open
    }
}

impl AuditEntry {
    fn read(event: &Value) -> Option<Self> {
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).map(String::from);
        Some(Self {
            id: text("/auditID")?,
            user: text("/user/username")?,
            acting_as: text("/impersonatedUser/username").or_else(|| text("/user/username"))?,
            verb: text("/verb")?,
            resource: text("/objectRef/resource").unwrap_or_default(),
            subresource: text("/objectRef/subresource").unwrap_or_default(),
            namespace: text("/objectRef/namespace").unwrap_or_default(),
            name: text("/objectRef/name").unwrap_or_default(),
            uri: text("/requestURI")?,
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            received: text("/requestReceivedTimestamp")?.parse().ok()?,
            logged: text("/stageTimestamp")?.parse().ok()?,
            complete: event["stage"] != "ResponseStarted",
        })
    }

    /// Whether it asks for a change, with success or not. A dry run does not.
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
            && !self.uri.contains("dryRun=All")
    }

    /// Whether it is the start of a watch that the server accepted.
    pub fn opens_watch(&self) -> bool {
        self.verb == "watch" && self.code == 200 && !self.complete
    }

    /// Whether it is the end of such a watch.
    pub fn closes_watch(&self) -> bool {
        self.verb == "watch" && self.code == 200 && self.complete
    }
}
