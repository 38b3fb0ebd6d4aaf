//! What a process uses, from `/proc`.

use std::{
    fs,
    time::{Duration, Instant},
};

use kelson_tests::live::{Audit, Process};

/// The unit of `/proc/PID/stat`, which Linux fixes at 100 Hz.
const TICK: Duration = Duration::from_millis(10);
const QUIET: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(600);

/// User and system time. Ticks are coarse and the scheduler's count leaves out ended threads; both err low.
pub(crate) fn cpu(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("the process exists");
    let after_name = stat.rsplit_once(") ").map_or("", |(_, rest)| rest);
    let ticks: u32 =
        after_name.split(' ').skip(11).take(2).filter_map(|field| field.parse::<u32>().ok()).sum();
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let nanoseconds = threads.filter_map(|thread| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    });
    (TICK * ticks).max(Duration::from_nanos(nanoseconds.sum()))
}

/// A line of `/proc/PID/status`, such as `VmHWM`, in MiB.
pub(crate) fn memory(pid: u32, line: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process exists");
    let kibibytes =
        status.lines().find_map(|text| text.strip_prefix(line)?.split_whitespace().nth(1)?.parse().ok());
    kibibytes
        .map(|kibibytes: f64| kibibytes / 1024.0)
        .unwrap_or_else(|| panic!("process {pid} has no {line}"))
}

/// Has `VmHWM` start again from what is resident now, and returns that in MiB.
pub(crate) fn reset_peak(pid: u32) -> f64 {
    fs::write(format!("/proc/{pid}/clear_refs"), "5").expect("the process is ours");
    memory(pid, "VmHWM")
}

/// Waits until the process has sent no request and used next to no CPU for a while.
pub(crate) async fn until_quiet(process: &mut Process, audit: &Audit) {
    let start = Instant::now();
    loop {
        let (used, logged) = (cpu(process.id()), audit.size());
        tokio::time::sleep(QUIET).await;
        assert!(process.is_running(), "the contender ended");
        if audit.size() == logged && cpu(process.id()).saturating_sub(used) < QUIET / 100 {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "the contender never went quiet");
    }
}
