//! Setting what happened against what was expected.

use kelson::port::Event;

use super::write::Write;
use crate::Track;

/// Pairs as many as can be, and gives those of each side that are left over. A loose expectation gives way to a
/// stricter one, so the order in which they are listed does not matter.
fn left_over<'a, E, A>(
    expected: &'a [E],
    actual: &'a [A],
    fits: impl Fn(&E, &A) -> bool,
) -> (Vec<&'a E>, Vec<&'a A>) {
    fn seat(guest: usize, wishes: &[Vec<usize>], seats: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        wishes[guest].iter().any(|&wish| {
            let is_free = !std::mem::replace(&mut tried[wish], true)
                && seats[wish].is_none_or(|other| seat(other, wishes, seats, tried));
            if is_free {
                seats[wish] = Some(guest);
            }
            is_free
        })
    }
    let wishes: Vec<Vec<_>> = expected
        .iter()
        .map(|one| (0..actual.len()).filter(|&index| fits(one, &actual[index])).collect())
        .collect();
    let mut seats = vec![None; actual.len()];
    let unmet = (0..expected.len())
        .filter(|&guest| !seat(guest, &wishes, &mut seats, &mut vec![false; actual.len()]));
    let unmet = unmet.map(|index| &expected[index]).collect();
    (unmet, actual.iter().zip(seats).filter(|(_, seat)| seat.is_none()).map(|(one, _)| one).collect())
}

pub(super) fn writes(expected: &[Write], made: &[Write]) -> Vec<String> {
    let (unmet, mut unlisted) = left_over(expected, made, Write::is_met_by);
    let mut complaints = Vec::new();
    for expected in unmet {
        complaints.push(
            match unlisted.iter().position(|made| expected.resembles(made)).map(|at| unlisted.remove(at)) {
                Some(made) => {
                    format!("differs:    {made} (- expected, + actual){}", expected.difference(made))
                }
                None => format!("missing:    {expected}"),
            },
        );
    }
    complaints.extend(unlisted.iter().map(|made| format!("not listed: {made}{}", made.details())));
    complaints
}

pub(super) fn events(expected: &[String], recorded: &[Event]) -> Vec<String> {
    let forms = |Event { severity, reason, message, .. }: &Event| {
        [format!("{severity:?} {reason}: {message}"), format!("{severity:?} {reason}"), reason.clone()]
            .to_vec()
    };
    lines("event", expected, &recorded.iter().map(forms).collect::<Vec<_>>())
}

pub(super) fn tracks(expected: &[String], made: &[Track]) -> Vec<String> {
    lines("track", expected, &made.iter().map(|track| vec![track.to_string()]).collect::<Vec<_>>())
}

/// Each actual thing comes with the ways to write it, the fullest first.
fn lines(what: &str, expected: &[String], actual: &[Vec<String>]) -> Vec<String> {
    let (unmet, unlisted) = left_over(expected, actual, |expected, forms| forms.contains(expected));
    let unmet = unmet.iter().map(|line| format!("missing:    {what} {line:?}"));
    unmet.chain(unlisted.iter().map(|forms| format!("not listed: {what} {:?}", forms[0]))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_expectation_does_not_take_what_a_strict_one_needs() {
        let (unmet, unlisted) =
            left_over(&["a", "ab", "z"], &["ab", "ac", "q"], |start, word| word.starts_with(start));
        assert_eq!((unmet, unlisted), (vec![&"z"], vec![&"q"]));
    }
}
