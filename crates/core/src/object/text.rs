//! Text of any length, made fit for a message or a log line.

use std::borrow::Cow;

/// In bytes.
const LONGEST: usize = 4096;

/// `text`, without its middle if it is long. A server quotes a value between the field's name and the complaint.
pub(crate) fn elide(text: &str) -> Cow<'_, str> {
    if text.len() <= LONGEST {
        return text.into();
    }
    let kept = LONGEST / 2 - 32;
    let (head, tail) = (text.floor_char_boundary(kept), text.ceil_char_boundary(text.len() - kept));
    format!("{} [{} bytes left out] {}", &text[..head], tail - head, &text[tail..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_keeps_both_of_its_ends() {
        let text = format!("field: {}: too long", "é".repeat(1 << 20));
        let short = elide(&text);
        assert!(short.len() <= LONGEST && short.starts_with("field: é") && short.ends_with("é: too long"));
        assert_eq!(elide(&short), short);
    }
}
