//! The `process_` series of Prometheus's client libraries, from Linux's `/proc`. Other systems have none.

use std::{fmt, fs};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};

/// Linux reports times to programs in these ticks, whatever its own timer's rate.
const TICKS_PER_SECOND: f64 = 100.0;

/// Reads the figures at each scrape.
#[derive(Debug)]
pub(super) struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        let (stat, status, limits) =
            (read("/proc/self/stat"), read("/proc/self/status"), read("/proc/self/limits"));
        let seconds = |field| Some(stat_field(&stat, field)? / TICKS_PER_SECOND);
        let bytes = |label| Some(number_after(&status, label)? * 1024.0);

        if let Some((user, system)) = seconds(14).zip(seconds(15)) {
            let help = "User and system CPU time.";
            let series = encoder.encode_descriptor("process_cpu_seconds", help, None, MetricType::Counter)?;
            ConstCounter::new(user + system).encode(series)?;
        }
        let started =
            number_after(&read("/proc/stat"), "btime").zip(seconds(22)).map(|(boot, since)| boot + since);
        let open = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory.", bytes("VmRSS:")),
            ("process_virtual_memory_bytes", "Virtual memory.", bytes("VmSize:")),
            ("process_threads", "Threads.", number_after(&status, "Threads:")),
            ("process_open_fds", "Open files and sockets.", open),
            (
                "process_max_fds",
                "The limit on open files and sockets.",
                number_after(&limits, "Max open files"),
            ),
            ("process_start_time_seconds", "When the process started, in Unix time.", started),
        ] {
            if let Some(value) = value {
                ConstGauge::new(value).encode(encoder.encode_descriptor(
                    name,
                    help,
                    None,
                    MetricType::Gauge,
                )?)?;
            }
        }
        Ok(())
    }
}

/// A field by its number in proc(5). The second is the program's name in brackets, which may hold anything.
fn stat_field(stat: &str, number: usize) -> Option<f64> {
    stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
}

fn number_after(text: &str, label: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_name_cannot_shift_the_fields() {
        assert_eq!(stat_field("7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 250 50", 14), Some(250.0));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_figures_are_this_processs() {
        let text = super::super::Prometheus::new().text().unwrap();
        let value = |name| number_after(&text, name).unwrap_or_else(|| panic!("no {name} in {text}"));
        let age = jiff::Timestamp::now().as_second() as f64 - value("process_start_time_seconds");
        assert!((-2.0..3600.0).contains(&age), "{age}");
        assert!((0.0..3600.0).contains(&value("process_cpu_seconds_total")));
        assert!(
            (1e6..value("process_virtual_memory_bytes")).contains(&value("process_resident_memory_bytes"))
        );
        assert!((3.0..value("process_max_fds")).contains(&value("process_open_fds")));
    }
}
