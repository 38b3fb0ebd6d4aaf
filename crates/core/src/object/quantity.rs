//! Quantities, such as `500m` and `1.5Gi`.

const NANO: i128 = 1_000_000_000;
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

enum Notation {
    Binary,
    Decimal,
    Exponent,
}

/// The amount in billionths, rounded up. None if `text` is not a quantity.
pub fn nanos(text: &str) -> Option<i128> {
    parse(text).map(|(nanos, _)| nanos)
}

/// The form in which the server stores `text`.
pub fn canonical(text: &str) -> Option<String> {
    let (nanos, notation) = parse(text)?;
    if nanos == 0 {
        return Some("0".into());
    }
    let reduce = |mut number: i128, base: i128, steps: usize| {
        let mut step = 0;
        while number % base == 0 && step + 1 < steps {
            (number, step) = (number / base, step + 1);
        }
        (number, step)
    };
    let (number, step) = reduce(nanos, 1000, DECIMAL.len());
    Some(match notation {
        Notation::Binary if nanos % NANO == 0 && nanos.abs() >= 1024 * NANO => {
            let (number, step) = reduce(nanos / NANO, 1024, BINARY.len());
            format!("{number}{}", BINARY[step])
        }
        Notation::Exponent if step != 3 => format!("{number}e{}", step as i32 * 3 - 9),
        _ => format!("{number}{}", DECIMAL[step]),
    })
}

fn parse(text: &str) -> Option<(i128, Notation)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    let (factor, exponent, notation) = match (position(&DECIMAL), position(&BINARY)) {
        (Some(step), _) => (1, step as i32 * 3 - 9, Notation::Decimal),
        (_, Some(step)) => (1 << (10 * step), 0, Notation::Binary),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(), Notation::Exponent),
    };
    let shift = exponent + 9 - i32::try_from(fraction.len()).ok()?;
    let (scaled, power) = (digits.checked_mul(factor)?, 10u128.checked_pow(shift.unsigned_abs())?);
    let nanos =
        i128::try_from(if shift < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? }).ok()?;
    Some((if text.starts_with('-') { -nanos } else { nanos }, notation))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_shortest_form_without_a_fraction() {
        let cases =
            [("1000m", "1"), ("0.5", "500m"), ("0.5Gi", "512Mi"), ("1024Mi", "1Gi"), ("1500", "1500")];
        for (given, stored) in cases.into_iter().chain([("2000", "2k"), ("12e6", "12e6"), ("0Gi", "0")]) {
            assert_eq!(canonical(given).as_deref(), Some(stored));
        }
    }

    #[test]
    fn refuses_other_text() {
        for bad in ["", "Gi", "1GB", "1.2.3", "--1", "1e999"] {
            assert_eq!(canonical(bad), None, "{bad}");
        }
    }
}
