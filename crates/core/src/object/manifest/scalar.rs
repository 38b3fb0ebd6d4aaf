//! What a YAML scalar means to kubectl, which follows YAML 1.1 with Go's number syntax and then goes through JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

impl Scalar {
    pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Self, String> {
        let Some(tag) = tag else {
            return Ok(if style == ScalarStyle::Plain { Self::plain(text) } else { Self::Text(text.into()) });
        };
        let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
        match (&*name, Self::plain(text)) {
            ("null", scalar @ Self::Null)
            | ("bool", scalar @ Self::Bool(_))
            | ("int" | "float", scalar @ Self::Integer(_))
            | ("float", scalar @ Self::Float(_)) => Ok(scalar),
            ("null" | "bool" | "int" | "float", _) => Err(format!("a value does not fit its tag !!{name}")),
            ("binary", _) => {
                let bytes = STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
                let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                text.map(Self::Text).ok_or_else(|| "a !!binary value is not UTF-8 text in base64".into())
            }
            _ => Ok(Self::Text(text.into())),
        }
    }

    fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
                Self::Bool(false)
            }
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            _ => Self::number(text).unwrap_or_else(|| Self::Text(text.into())),
        }
    }

    fn number(text: &str) -> Option<Self> {
        let digit = |c: char| c.is_ascii_digit();
        let numeric = match text.as_bytes() {
            [b'0'..=b'9' | b'+' | b'-', ..] => true,
            // After a leading point, an underscore counts only between digits.
            [b'.', ..] => text
                .match_indices('_')
                .all(|(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit)),
            _ => false,
        };
        let text = numeric.then(|| text.replace('_', ""))?;
        match integer(&text) {
            Some(wide) => Some(i64::try_from(wide).map_or(Self::Float(wide as f64), Self::Integer)),
            None => text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float),
        }
    }

    pub(super) fn into_value(self) -> Result<Value, String> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value.into(),
            Self::Float(value) if value.is_finite() => from_float(value),
            Self::Float(_) => {
                return Err("JSON has no infinity and no NaN: quote the value to make it text".into());
            }
            Self::Text(text) => text.into(),
        })
    }

    pub(super) fn into_key(self) -> Result<String, String> {
        Ok(match self {
            Self::Null => return Err("a key is empty or null: quote it to make it text".into()),
            Self::Bool(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Float(value) => float_key(value as f32),
            Self::Text(text) => text,
        })
    }
}

/// A whole number becomes an integer, so that `replicas: 1e3` is taken where an integer is due.
pub(super) fn from_float(value: f64) -> Value {
    value.to_string().parse::<i64>().map_or(value.into(), Value::from)
}

fn integer(text: &str) -> Option<i128> {
    // kubectl takes a sign after this one prefix.
    if let Some(Ok(value)) = text.strip_prefix("0b").map(|digits| i64::from_str_radix(digits, 2)) {
        return Some(value.into());
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let value = if text.starts_with('-') { -size } else { size };
    (unsigned == text || i64::try_from(value).is_ok()).then_some(value)
}

/// The shortest form, with an exponent of at least two digits for very large and very small numbers.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
