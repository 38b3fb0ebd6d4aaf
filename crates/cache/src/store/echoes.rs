//! Matches the changes that a watch shows with the writes that caused them, whichever is heard of first.

use std::{collections::BTreeMap, sync::Arc};

use kelson::{
    object::{Key, RawObject},
    port::{Change, Delete, Holder},
    watch_set::WatchKey,
};

use super::{
    Contents, Seen,
    table::place,
    version::{has_reached, is_opaque},
};
use crate::write::{Action, Outcome, Write};

pub(crate) struct Echoes {
    watch: WatchKey,
    flights: Vec<Flight>,
    /// The echoes of answered writes, which the watch is yet to show.
    expected: BTreeMap<Key, Vec<Echo>>,
    /// Changes that wait for a reply, or behind an earlier change of the same object that does.
    held: Vec<Notice>,
    ready: Vec<Change>,
}

/// A write that awaits its reply.
struct Flight {
    write: Arc<Write>,
    /// What readers saw in its place when it began.
    before: Option<RawObject>,
    /// What the watch has shown in its place since.
    shown: Vec<RawObject>,
    relisted: bool,
}

struct Notice {
    seen: Seen,
    initial: bool,
    echo_of: Option<Holder>,
    /// The writes that may have caused it. One that began later cannot have, so a busy object is not starved.
    awaits: Vec<Arc<Write>>,
}

struct Echo {
    write: Arc<Write>,
    uid: Box<str>,
    /// None for a deletion, whose reply has no version.
    version: Option<Box<str>>,
}

impl Echo {
    fn is(&self, seen: &Seen) -> bool {
        let Seen { old, object, gone, listed } = seen;
        if object.uid() != &*self.uid {
            return false;
        }
        let old_version = old.as_ref().map(RawObject::resource_version);
        // Leaving the selector looks like a deletion; only a precondition on the version tells them apart.
        if let Action::Delete(Delete { resource_version: Some(from), .. }) = &self.write.action
            && old_version != Some(from)
        {
            return false;
        }
        let Some(version) = self.version.as_deref() else { return *gone && !listed };
        object.resource_version() == version
            && !(*gone && *listed)
            && match &self.write.action {
                Action::Create => old.is_none(),
                Action::Change(from) => !listed || old_version == from.as_deref(),
                // Deleting a terminating object changes nothing, and replies with someone else's version.
                Action::Delete(_) => {
                    !listed && !gone && old.as_ref().is_some_and(|old| !old.is_terminating())
                }
            }
    }

    fn may_still_come(&self, watch: &str) -> bool {
        self.version.as_deref().is_none_or(|version| !has_reached(watch, version))
    }
}

impl Echoes {
    pub(crate) fn new(watch: WatchKey) -> Self {
        Self { watch, flights: Vec::new(), expected: BTreeMap::new(), held: Vec::new(), ready: Vec::new() }
    }

    /// The changes that listeners may now hear of, in order.
    pub(crate) fn take(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.ready)
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn begin_write(&mut self, write: &Arc<Write>, contents: &Contents) {
        let before = write.key().and_then(|key| contents.table().get(key)).cloned();
        self.flights.push(Flight { write: write.clone(), before, shown: Vec::new(), relisted: false });
    }

    /// Lays the outcome of a write over `contents`, and releases what waited for it.
    pub(crate) fn end_write(
        &mut self,
        write: &Arc<Write>,
        outcome: Option<&Outcome>,
        contents: &mut Contents,
    ) {
        let Some(at) = self.flights.iter().position(|flight| Arc::ptr_eq(&flight.write, write)) else {
            return;
        };
        let flight = self.flights.swap_remove(at);
        let echo = outcome.and_then(|outcome| self.overlay(flight, outcome, contents));
        if let Some((key, echo)) = echo.filter(|_| write.writer.is_some()) {
            if let Some(notice) = self.held.iter_mut().find(|notice| echo.is(&notice.seen)) {
                notice.echo_of.clone_from(&write.writer);
            } else if echo.may_still_come(contents.version()) {
                self.expected.entry(key).or_default().push(echo);
            }
        }
        for mut notice in std::mem::take(&mut self.held) {
            notice.awaits.retain(|awaited| !Arc::ptr_eq(awaited, write));
            self.pass_on(notice);
        }
    }

    /// Returns the echo that the write should have, if any.
    fn overlay(&mut self, flight: Flight, outcome: &Outcome, contents: &mut Contents) -> Option<(Key, Echo)> {
        let Flight { write, before, shown, relisted } = flight;
        let reply = match outcome {
            Outcome::Deleted => {
                let (key, before) = (write.key()?.clone(), before.as_ref().map(RawObject::uid));
                let Action::Delete(delete) = &write.action else { return None };
                let uid: Box<str> = delete.uid.as_deref().or(before)?.into();
                // If readers saw another object of that name, it went even earlier.
                for uid in before.filter(|before| **before != *uid).into_iter().chain([&*uid]) {
                    contents.overlay_deletion(&key, uid);
                }
                return Some((key, Echo { write, uid, version: None }));
            }
            // Each pass would otherwise delete it again until the watch catches up.
            Outcome::Absent => {
                contents.overlay_deletion(write.key()?, before?.uid());
                return None;
            }
            Outcome::Stored(reply) | Outcome::Finalized(reply) => reply,
        };
        let version = reply.resource_version();
        // Reviews are creates that store nothing, and so have no version.
        if version.is_empty() || self.watch.name().is_some_and(|name| name != reply.name()) {
            return None;
        }
        let maybe_overtaken =
            is_opaque(version) && (relisted || shown.iter().any(|seen| seen.resource_version() == version));
        if matches!(outcome, Outcome::Finalized(_)) {
            contents.overlay_deletion(&reply.key(), reply.uid());
        } else if !maybe_overtaken {
            let selector = self.watch.selector();
            let matches = selector.is_empty() || selector.matches(&reply.labels());
            let heard_of = before.iter().chain(&shown).any(|seen| seen.uid() == reply.uid());
            // Each shard's store would otherwise keep a note of every write for the others, until its next bookmark.
            if !matches && !heard_of && selector.is_by_shard() && contents.table().get(&reply.key()).is_none()
            {
                return None;
            }
            contents.overlay_reply(reply, matches);
            if relisted && matches && !heard_of && has_reached(contents.version(), version) {
                self.pass_on(Notice {
                    seen: Seen::vanished(reply),
                    initial: false,
                    echo_of: None,
                    awaits: Vec::new(),
                });
            }
        }
        let changed = !matches!(&write.action, Action::Change(from) if from.as_deref() == Some(version));
        changed.then(|| (reply.key(), Echo { write, uid: reply.uid().into(), version: Some(version.into()) }))
    }

    /// Takes one change of the watch.
    pub(crate) fn observe(&mut self, seen: Seen, initial: bool) {
        let mut awaits = Vec::new();
        for flight in self.flights.iter_mut().filter(|flight| flight.write.may_be_about(&seen.object)) {
            flight.shown.push(seen.object.clone());
            let may_be_echo = !matches!(flight.write.action, Action::Create) || seen.old.is_none();
            if flight.write.writer.is_some() && may_be_echo {
                awaits.push(flight.write.clone());
            }
        }
        let echo_of = self.claim(&seen);
        if echo_of.is_some() {
            awaits.clear();
        }
        self.pass_on(Notice { seen, initial, echo_of, awaits });
    }

    /// Notes that the changes of a list have all been observed.
    pub(crate) fn end_list(&mut self, contents: &Contents) {
        self.flights.iter_mut().for_each(|flight| flight.relisted = true);
        self.expire(contents);
    }

    /// Forgets the echoes that cannot come any more.
    pub(crate) fn expire(&mut self, contents: &Contents) {
        self.expected.retain(|key, echoes| {
            // The contents know of every write that the watch is yet to show.
            echoes.retain(|echo| {
                echo.may_still_come(contents.version())
                    && (contents.is_overlaid(key) || contents.is_deleted(&echo.uid))
            });
            !echoes.is_empty()
        });
    }

    pub(crate) fn forget_expected(&mut self) {
        self.expected.clear();
    }

    fn claim(&mut self, seen: &Seen) -> Option<Holder> {
        if self.expected.is_empty() {
            return None;
        }
        let (key, mut echoes) = self.expected.remove_entry(&seen.object.key())?;
        let writer =
            echoes.extract_if(.., |echo| echo.is(seen)).next().and_then(|echo| echo.write.writer.clone());
        echoes.retain(|echo| echo.may_still_come(seen.object.resource_version()));
        if !echoes.is_empty() {
            self.expected.insert(key, echoes);
        }
        writer
    }

    fn pass_on(&mut self, notice: Notice) {
        let at = place(&notice.seen.object);
        if !notice.awaits.is_empty() || self.held.iter().any(|earlier| place(&earlier.seen.object) == at) {
            return self.held.push(notice);
        }
        let Seen { old, object, gone, listed } = notice.seen;
        let (old, new) = if gone { (old.or(Some(object)), None) } else { (old, Some(object)) };
        let mut change = Change::new(self.watch.clone(), old, new);
        (change.initial, change.echo_of, change.is_event) = (notice.initial, notice.echo_of, !listed);
        self.ready.push(change);
    }
}
