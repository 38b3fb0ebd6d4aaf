//! What to do next for one wanted object.

use std::sync::Arc;

use serde_json::Value;

use super::{Contents, Found, Intent, Name, Names, Owner, Wait};
use crate::{
    object::{
        Key, Kind,
        mark::{Mark, is_under},
    },
    port::Propagation,
};

/// What is known of one wanted object, and of the name that it is to have.
pub(crate) struct Facts<'a> {
    pub(crate) owner: &'a Owner<'a>,
    pub(crate) intent: &'a Intent<'a>,
    /// The path of its set, or else its own.
    pub(crate) set: &'a str,
    pub(crate) key: &'a Key,
    pub(crate) mark: &'a Mark,
    pub(crate) desired: &'a Value,
    /// Whether the desired function looked at `current`, or at its absence.
    pub(crate) reads_live: bool,
    /// The object that the desired function was shown.
    pub(crate) current: Option<&'a Found>,
    /// The owner's objects at this path.
    pub(crate) own: &'a [Arc<Found>],
    /// The object that has the name, if one is known.
    pub(crate) holder: Option<&'a Found>,
    /// Whether the server has confirmed `own`.
    pub(crate) is_confirmed: bool,
    pub(crate) inventory: &'a Contents,
    /// The step's `adopt`.
    pub(crate) accepts: &'a (dyn Fn(&Found) -> bool + Sync),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    /// Ask the server for the path's objects first.
    Confirm,
    /// Create it. If the name turns out to be taken, read the holder and decide again.
    Create { moves: u32 },
    /// Bring the holder to the desired form. It `is_taken` if it has been another path's.
    Update { moves: u32, is_taken: bool },
    /// Run the desired function again, on the holder.
    Show,
    /// Wait until the holder, which is being deleted, is gone.
    Terminating,
    /// Wait for another path to give the holder up, and then write with these moves.
    Wait(Box<Wait>, u32),
    /// Adopting the holder would discard the values of the path's own object.
    Discards,
    /// The holder is someone else's.
    Stranger,
}

pub(crate) fn decide(facts: &Facts<'_>, names: &Names) -> Decision {
    let Facts { owner, intent, key, reads_live, current, .. } = *facts;
    // The cache may lack the object whose values are in use: it lags, and shows only what has our label.
    if reads_live && !facts.is_confirmed && current.is_none_or(|current| current.object.key() != *key) {
        return Decision::Confirm;
    }
    let Some(holder) = facts.holder else { return Decision::Create { moves: moves(facts) } };
    let is_shown = current.is_some_and(|current| current.object.uid() == holder.object.uid());
    let is_ours = owner.owns(&holder.provenance);
    let is_taken = is_ours && holder.path != intent.path;
    let update = || Decision::Update { moves: moves(facts), is_taken };
    let carries_values = reads_live && !facts.own.is_empty() && !is_shown;
    let keeps_content = || holder.has_content_of(facts.desired);

    let must_show = match is_ours {
        true if holder.object.is_terminating() => return Decision::Terminating,
        // Of two objects at one path, the one with the later values is the source of the other.
        true if !is_taken => current.is_none_or(|current| current.moves() <= holder.moves()),
        true => {
            let is_in_set = facts.set != intent.path && is_under(&holder.path, facts.set);
            let is_harmless = match reads_live {
                true => !carries_values || keeps_content(),
                false => is_in_set || !intent.kind.is("", "Secret") || keeps_content(),
            };
            let wait = Wait {
                name: Name::new(owner.account, intent.kind, key.clone()),
                uid: holder.object.uid().into(),
                holder: holder.path.clone(),
                is_retained: holder.is_retained() || facts.inventory.retained.contains(&holder.path),
                is_unsure: holder.provenance.is_unsure(),
                keeps_retained: (intent.retain || is_in_set) && is_harmless,
                carries_values,
                keeps_content: is_in_set && keeps_content(),
            };
            if !names.may_take(&wait) {
                return Decision::Wait(Box::new(wait), moves(facts));
            }
            !carries_values || (holder.holds_data() && keeps_content())
        }
        false if !owner.may_adopt(holder, facts.mark, || (facts.accepts)(holder)) => {
            return Decision::Stranger;
        }
        false if carries_values && !keeps_content() => return Decision::Discards,
        false => true,
    };
    if must_show && reads_live && !is_shown { Decision::Show } else { update() }
}

/// The count in the object's mark by which a later pass knows it from those that it leaves behind.
fn moves(facts: &Facts<'_>) -> u32 {
    let is_holder =
        |found: &Found| facts.holder.is_some_and(|holder| holder.object.uid() == found.object.uid());
    let had = facts.own.iter().find(|found| is_holder(found)).map(|found| found.moves());
    // The write must get past a backup, since only a write shows that the object is still there.
    let has_stored_backup = facts.inventory.backups.contains_key(facts.intent.path);
    let others = facts.own.iter().filter(|found| !is_holder(found));
    let others = others.map(|found| found.moves().saturating_add(found.is_backup().into()));
    let others = others.chain(had.filter(|_| has_stored_backup).map(|had| had.saturating_add(1))).max();
    let carries = facts.reads_live || has_stored_backup || facts.own.iter().any(|found| found.is_backup());
    match others {
        Some(most) if carries && had.is_none_or(|had| had < most) => most.saturating_add(1),
        _ => had.unwrap_or(0),
    }
}

/// What must be done before an object is deleted for its replacement, once the server would accept that.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Backup {
    /// The replacement does not derive from it, or its values are safe already.
    None,
    /// Copy it under another name. Its values may be secret, and such a copy does nothing.
    Copy,
    /// Store it in the inventory.
    Inventory,
}

impl Backup {
    pub(crate) fn of(kind: &Kind) -> Self {
        if kind.is("", "Secret") || kind.is("", "ConfigMap") { Self::Copy } else { Self::Inventory }
    }
}

/// How to replace a holder that the server will not update.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Replacement {
    pub(crate) propagation: Propagation,
    /// Whether the holder is the object that the path's values come from.
    pub(crate) is_source: bool,
    reads_live: bool,
}

impl Replacement {
    /// `None` if the holder must stay. `recreate` is the step's option.
    pub(crate) fn of(
        facts: &Facts<'_>,
        names: &Names,
        is_taken: bool,
        recreate: Option<Propagation>,
    ) -> Option<Self> {
        let Facts { intent, current, reads_live, .. } = *facts;
        let holder = facts.holder.filter(|holder| !holder.is_retained() && !intent.retain)?;
        let is_shown = current.is_some_and(|current| current.object.uid() == holder.object.uid());
        let is_source = is_shown && (!is_taken || reads_live);
        // Its former path would have deleted it, so taking it over must not leave us with its immutable fields. Only a
        // step with `recreate` reads a backup in the inventory.
        let is_safe = !holder.holds_data() && (!is_source || Backup::of(intent.kind) == Backup::Copy);
        let taken = (is_taken && is_safe).then_some(Propagation::Background);
        let propagation = recreate.or(taken).filter(|_| names.unreadable.is_none())?;
        Some(Self { propagation, is_source, reads_live })
    }

    /// `is_harmonized` says that `harmonize` keeps something of the holder.
    pub(crate) fn backup(self, kind: &Kind, is_harmonized: bool) -> Backup {
        match self.is_source && (self.reads_live || is_harmonized) {
            false => Backup::None,
            true => Backup::of(kind),
        }
    }
}
