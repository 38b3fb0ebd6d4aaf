//! One error for many objects.

use crate::step::{Error, Outcome, Result};

/// How many failures one error spells out.
const MOST_NAMED: usize = 5;

/// As [`Error::gather`], for results of which thousands may be errors: it names the first few and counts the rest.
pub(crate) fn gather_briefly(results: impl IntoIterator<Item = Result<Outcome>>) -> Result<Outcome> {
    let (mut shown, mut named, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for result in results {
        match result {
            Err(error) if error.is_conflict() => shown.push(Err(error)),
            Err(error) if named.iter().any(|message| message == error.message()) => {}
            Err(error) if named.len() == MOST_NAMED => rest.push(error),
            Err(error) => {
                named.push(error.message().to_owned());
                shown.push(Err(error));
            }
            outcome => shown.push(outcome),
        }
    }
    if !rest.is_empty() {
        let more = format!("and {} more", rest.len());
        let more =
            if rest.iter().all(Error::is_terminal) { Error::terminal(more) } else { Error::transient(more) };
        shown.push(Err(rest.iter().filter_map(Error::retry_limit).fold(more, Error::retry_within)));
    }
    Error::gather(shown)
}
