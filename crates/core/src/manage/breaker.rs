//! Slows our writes down when another controller keeps reverting them, or deleting their object.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;

use super::Subject;
use crate::{
    object::{Key, Kind},
    port::Measure,
    step::Context,
};

/// How many times the same content may be written in quick succession before the breaker trips.
const FREE_WRITES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A fight is over once a pause has been followed by this much peace.
const PEACE: Duration = Duration::from_secs(5);

/// By the UID of the object or, for a run of deletions, by its kind and key.
#[derive(Default)]
struct Fights(BTreeMap<String, Fight>);

/// A run of writes of the same content to one object.
#[derive(Clone, Default)]
struct Fight {
    content: String,
    writes: u32,
    last: Duration,
    /// Set once the fight has been reported.
    report: Option<String>,
}

impl Fight {
    fn resumes(&self) -> Duration {
        let doublings = self.writes.checked_sub(FREE_WRITES);
        self.last + doublings.map_or(Duration::ZERO, |n| LONGEST_PAUSE.min(FIRST_PAUSE * (1 << n.min(8))))
    }

    fn is_over(&self, now: Duration) -> bool {
        now > self.resumes() + PEACE
    }
}

impl Subject<'_> {
    /// Why making the object once more must wait, and for how long.
    pub(crate) async fn creation_throttled(&self) -> Option<(String, Duration)> {
        self.throttled(&name_of(self.served.kind(), self.key), "", &[]).await
    }

    /// Why writing `content` to the object `uid` must wait, and for how long.
    pub(super) async fn throttled(
        &self,
        uid: &str,
        content: &str,
        lost: &[String],
    ) -> Option<(String, Duration)> {
        let (env, now) = (self.cx.env(), self.cx.env().ports.runtime.elapsed());
        let fight = self.cx.recall(|fights: &mut Fights| fights.0.get(uid).cloned());
        let fight = fight.filter(|fight| fight.content == content && now < fight.resumes())?;
        env.ports.metrics.observe(Measure::WriteThrottled { controller: &env.name });
        let pause = fight.resumes() - now;
        if let Some(report) = fight.report {
            return Some((report, pause));
        }
        // The cache drops other managers' fields.
        let whole = self.cx.read_live(self.identity, self.served, self.key).await.ok().flatten();
        let deed = if content.is_empty() { "deleting" } else { "reverting" };
        let entries = whole.and_then(|whole| whole.metadata().ok()?.managed_fields).unwrap_or_default();
        let rival = rival(&entries, &env.manager, lost)
            .map_or("someone".into(), |name| format!("field manager {name:?}"));
        let report = format!("{rival} keeps {deed} {self}, so writes to it are throttled");
        tracing::warn!("{report}");
        self.cx.warn("WriteThrottled", &report);
        self.cx.recall(|fights: &mut Fights| fights.0.get_mut(uid)?.report.replace(report.clone()));
        Some((report, pause))
    }
}

pub(super) fn count_write(cx: &Context, uid: &str, content: String) {
    let now = cx.env().ports.runtime.elapsed();
    cx.remember(|Fights(fights): &mut Fights| {
        fights.retain(|other, fight| !fight.is_over(now) && (other != uid || fight.content == content));
        let fight = fights.entry(uid.into()).or_insert(Fight { content, ..Fight::default() });
        (fight.writes, fight.last) = (fight.writes.saturating_add(1), now);
    });
}

/// Counts a deletion by someone else. Counting our creates instead would cost memory for every object.
pub(crate) fn count_deletion(cx: &Context, kind: &Kind, key: &Key) {
    count_write(cx, &name_of(kind, key), String::new());
}

fn name_of(kind: &Kind, key: &Key) -> String {
    format!("{kind} {key}")
}

/// The manager that owns the most of the way to the field that we lost; of equals, the latest to write.
fn rival<'a>(entries: &'a [ManagedFieldsEntry], ours: &str, lost: &[String]) -> Option<&'a str> {
    let others = entries.iter().filter(|entry| {
        entry.manager.as_deref() != Some(ours) && entry.subresource.as_deref() != Some("status")
    });
    let depth = |entry: &ManagedFieldsEntry| {
        let mut fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
        let steps = lost.iter().map_while(|key| {
            fields = fields?.get(key);
            fields
        });
        steps.count()
    };
    others.max_by_key(|entry| (depth(entry), entry.time.as_ref().map(|time| time.0)))?.manager.as_deref()
}
