//! Strings and numbers for a schema. Most come from a few ordinary ones, so that they repeat and clash.

use serde_json::{Value, json};

use crate::{json::text, random::Random};

/// How often, in percent, a value is one that the schema allows and few operators expect.
const ODD: usize = 12;
/// The largest bound that is tried. An operator may make an object for each unit.
const LARGEST: f64 = 100.0;

pub(super) fn string(schema: &Value, name: &str, random: &mut Random) -> Value {
    let name = name.to_lowercase();
    let is_about = |words: &[&str]| words.iter().any(|word| name.ends_with(word));
    let ordinary: &[&str] = match text(&schema["format"]) {
        "date-time" => &["2029-01-01T00:00:00Z", "2031-01-01T00:00:00Z"],
        "date" => &["2029-01-01", "2031-01-01"],
        "duration" => &["30s", "1h"],
        "byte" => &["YQ==", "Yg=="],
        "uuid" => &["00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"],
        "ip" | "ipv4" => &["192.0.2.1", "192.0.2.2"],
        "ipv6" => &["2001:db8::1", "2001:db8::2"],
        "cidr" => &["192.0.2.0/24", "198.51.100.0/24"],
        "email" => &["a@example.com", "b@example.com"],
        "uri" => &["https://a.example", "https://b.example"],
        _ if is_about(&["storage", "size", "memory", "capacity"]) => &["1Gi", "2Gi"],
        _ if is_about(&["cpu"]) => &["100m", "1"],
        _ if is_about(&["schedule"]) => &["0 * * * *", "0 0 * * *"],
        _ if is_about(&["version"]) => &["1.0.0", "1.1.0", "2.0.0"],
        _ => &["a", "b", "c"],
    };
    let long = "x".repeat(300);
    let odd = ["", "Not Valid!", "é", "0", "a/b", &long];
    let choices = if random.chance(ODD) { &odd } else { ordinary };
    let mut chosen: Vec<char> = random.pick(choices).map_or(Vec::new(), |text| text.chars().collect());
    let length = |bound: &str| schema[bound].as_u64().map(|length| length as usize);
    chosen.resize(chosen.len().max(length("minLength").unwrap_or(0)), 'a');
    chosen.truncate(length("maxLength").unwrap_or(usize::MAX));
    String::from_iter(chosen).into()
}

pub(super) fn number(schema: &Value, name: &str, random: &mut Random) -> Value {
    let bound = |name: &str, exclusive: &str, inward: f64| {
        schema[name].as_f64().map(|bound| if schema[exclusive] == true { bound + inward } else { bound })
    };
    let least = bound("minimum", "exclusiveMinimum", 1.0).unwrap_or(f64::MIN);
    let most = bound("maximum", "exclusiveMaximum", -1.0).unwrap_or(f64::MAX);
    let is_port = name.to_lowercase().ends_with("port");
    let choices = match (random.chance(ODD * 2), is_port) {
        (false, false) => [1.0, 2.0, 3.0].map(|step| step + (least - 1.0).max(0.0)),
        (false, true) => [80.0, 443.0, 8080.0],
        (true, false) => [0.0, -1.0, if most <= LARGEST { most } else { 0.0 }],
        (true, true) => [0.0, -1.0, 65536.0],
    };
    let chosen = choices[random.below(choices.len())].max(least).min(most);
    if schema["type"] == "number" { json!(chosen) } else { json!(chosen as i64) }
}
