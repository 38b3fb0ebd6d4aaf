use proptest::prelude::*;
use serde_json::json;

use super::{limits::*, *};

fn yaml(name: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n")
}

fn object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}})
}

fn objects(text: impl ToString) -> Vec<Value> {
    Manifests::parse(&text.to_string()).unwrap().into_iter().collect()
}

/// What the field `v` comes to, when `text` follows it.
fn field(text: &str) -> Value {
    objects(yaml("a") + "v: " + text)[0]["v"].take()
}

fn refusal(text: impl ToString) -> String {
    Manifests::parse(&text.to_string()).unwrap_err().to_string()
}

#[track_caller]
fn assert_refused(text: impl ToString, expected: &str) {
    let message = refusal(text);
    assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
}

#[test]
fn every_way_to_write_two_objects_gives_the_same() {
    let (a, b, json_a, json_b) = (yaml("a"), yaml("b"), object("a"), object("b"));
    let list = |items: Value| json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items});
    for text in [
        format!("{a}---\n{b}"),
        format!("# head\n---\n---\n{a}--- # note\n# only a comment\n---\nnull\n---\n{b}...\n---\n"),
        format!("%YAML 1.1\n---\n{a}---\n{}{b}", "# a long comment\n".repeat(500)),
        format!("\u{feff}{a}---\n{b}").replace('\n', "\r\n"),
        format!("\u{feff}{a}---\n\u{feff}{b}"),
        format!("\u{feff}{json_a:#}\n{json_b:#}").replace('\n', "\r\n").replace("  ", "\t"),
        format!("{json_a}{json_b}"),
        format!("{json_a:#}\n---\n{b}"),
        format!("[{json_a}, {json_b}]"),
        format!("- {json_a}\n- {json_b}"),
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a}}}}\n---\n{json_b}"),
        format!("kind: List\nitems:\n- {json_a}\n- {json_b}\n---\nkind: List\nitems:\n"),
        list(json!([list(json!([json_a])), list(json!([])), json_b])).to_string(),
        "apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}".into(),
        format!("apiVersion: v1\nkind: SecretList\nmetadata: {{name: all}}\nitems: [{json_a}, {json_b}]"),
        format!("kind: List\nitems:\n- &first {json_a}\n- <<: *first\n  metadata: {{name: b}}"),
    ] {
        assert_eq!(objects(&text), [object("a"), object("b")], "{text}");
    }
}

#[test]
fn text_without_objects_is_empty() {
    for text in ["", "\u{feff}", " \n", "# nothing", "---\n---\n", "[]"] {
        assert!(Manifests::parse(text).unwrap().is_empty(), "{text}");
    }
}

#[test]
fn a_custom_kind_that_ends_in_list_is_an_object() {
    for (kind, items) in [("AllowList", json!([{"ip": "a"}])), ("AllowList", json!([])), ("List", json!([1]))]
    {
        let list = json!({"apiVersion": "x.io/v1", "kind": kind, "metadata": {"name": "a"}, "items": items});
        assert_eq!(objects(&list), [list]);
    }
}

#[test]
fn an_export_loses_what_belonged_to_the_exported_object() {
    let mut export = json!({"apiVersion": "v1", "kind": "Secret", "status": {"a": 1}, "metadata": {
        "name": "a", "namespace": "", "uid": "u", "resourceVersion": "1", "generation": 2, "selfLink": "/",
        "creationTimestamp": null, "deletionTimestamp": "t", "deletionGracePeriodSeconds": 0,
        "managedFields": [{}], "ownerReferences": [{}], "finalizers": ["kelson.dev/site"],
        "labels": {"kelson.dev/owner": "u"},
        "annotations": {"kelson.dev/mark": "m", "kubectl.kubernetes.io/last-applied-configuration": "{}",
            "deployment.kubernetes.io/revision": "3"}}});
    assert_eq!(objects(&export), [object("a")]);

    export = object("a");
    export["spec"] = json!({"status": 1, "metadata": {"uid": "u"}});
    export["metadata"]["annotations"] = json!({"kelson.dev/orphan": "true", "team": "a"});
    export["metadata"]["finalizers"] = json!(["example.com/keep"]);
    assert_eq!(objects(&export), [export]);
}

/// The expected values are those of `kubectl patch --local`, version 1.32.
#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    for (text, expected) in [
        (
            "[y, yes, On, TRUE, N, no, off, ~, Null]",
            json!([true, true, true, true, false, false, false, null, null]),
        ),
        (
            "[0644, 0o644, -0644, 0x1F, 0b11, +12, 1_000, 089, -0]",
            json!([420, 420, -420, 31, 3, 12, 1000, 89, 0]),
        ),
        ("[1e3, 12e03, 1.0, 1., .5, -.5e1, 1.10, 1e21]", json!([1000, 12000, 1, 1, 0.5, -5, 1.1, 1e21])),
        ("[9223372036854775807, 9223372036854775808]", json!([i64::MAX, 9223372036854775808.0])),
        ("['yes', \"1\", !!str 1, !!int '2', !!binary aGk=, !own 4]", json!(["yes", "1", "1", 2, "hi", "4"])),
        (
            "{1: a, 0x10: b, on: c, 1.50: d, =: e}",
            json!({"1": "a", "16": "b", "true": "c", "1.5": "d", "=": "e"}),
        ),
        (
            "{1e3: a, 1e6: b, 0.00001: c, .inf: d}",
            json!({"1000": "a", "1e+06": "b", "1e-05": "c", ".inf": "d"}),
        ),
        ("|\r\n  a\r\n  b\r\n", json!("a\nb\n")),
        ("|\n  ---\n  a", json!("---\na\n")),
    ] {
        assert_eq!(field(text), expected, "{text}");
    }
    for text in
        "yEs = << 2001-01-01 2001-12-14T21:59:43.10-05:00 1:30 1.2.3 _1 1e 0x 1e999 ++1 +inf nan . 1Gi"
            .split(' ')
    {
        assert_eq!(field(text), text);
    }
}

#[test]
fn merge_keys_apply_in_the_order_that_kubectl_applies_them() {
    let read =
        field("[&b {p: 1, q: 1}, &c {q: 2, r: 2}, {p: 0, <<: [*b, *c], r: 0}, {'<<': *b}, &k key, {*k : 1}]");
    assert_eq!(read[2], json!({"p": 1, "q": 1, "r": 0}));
    assert_eq!(read[3], json!({"<<": {"p": 1, "q": 1}}));
    assert_eq!(read[5], json!({"key": 1}));
}

#[test]
fn text_that_does_not_parse_is_refused_with_its_place_and_without_its_values() {
    for (bad, cause) in [
        ("v: hunter2: x", "not valid YAML"),
        ("v: \"hunter2", "not valid YAML"),
        ("v: *hunter2", "not valid YAML"),
        ("v: @hunter2", "not valid YAML: unexpected character in column 4"),
        ("v: !!int hunter2", "a value does not fit its tag !!int"),
        ("v: !!binary hunter2", "a !!binary value is not"),
        ("v: .inf", "JSON has no infinity"),
        ("v: {{ hunter2 }}", "a key is a list or a mapping"),
        ("v: {~: hunter2}", "a key is empty or null"),
        ("v: {<<: hunter2}", "the merge key << takes"),
        ("v: &a [*a]", "an alias is inside its own anchor"),
        ("kind: hunter2", "the key \"kind\" is repeated"),
        ("v: {1: hunter2, '1': b}", "the key \"1\" is repeated"),
        ("v: {<<: {a: 1}, a: 2, a: 3}", "the key \"a\" is repeated"),
    ] {
        assert_refused(
            format!("{}---\n{}{bad}", yaml("a"), yaml("b")),
            &format!("document 2, line 10: {cause}"),
        );
    }
    for (bad, cause) in [("\"hunter2\" 1", "not valid JSON"), ("1, \"v\": 2", "the key \"v\" is repeated")] {
        assert_refused(
            format!("{}\n\n{{\n\"v\": {bad}}}", object("a")),
            &format!("document 2, line 4: {cause}"),
        );
    }
    assert_refused(format!("{}\n---\na: b: c", object("a")), "document 2, line 3: not valid YAML");
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    assert_refused(format!("```yaml\n{}```", yaml("a")), "remove the Markdown fence");
    assert_refused(format!("// note\n{:#}", object("a")), "a comment starts with #");
    assert_refused(yaml("a").replacen(' ', "\u{a0}", 1), "no-break space");
}

#[test]
fn an_object_that_cannot_be_identified_is_refused() {
    for (from, to, cause) in [
        ("apiVersion: v1", "a: b", "an object has no apiVersion"),
        ("kind: Secret", "kind:", "an object has no kind"),
        ("name: a", "name: ''", "the Secret has no metadata.name"),
        ("name: a", "generateName: a", "the Secret has no metadata.name (generateName"),
        ("\n  name: a", " hunter2", "the Secret has no metadata.name"),
        ("v1", "a/hunter2/v1", "apiVersion is malformed"),
        ("v1", "/v1", "apiVersion is malformed"),
        ("v1", "1", "apiVersion is not text"),
        ("Secret", "hunter2/x", "kind is malformed"),
        ("name: a", "name: 2024", "metadata.name is not text"),
        ("name: a", "name: ../hunter2", "metadata.name is malformed"),
        ("name: a", "name: a\n  namespace: no", "metadata.namespace is not text"),
        ("name: a", "name: a\n  namespace: hunter2?", "metadata.namespace is malformed"),
        ("name: a", "name: a\n  labels: {v: 1.10}", "\"v\" in metadata.labels is not text"),
        ("name: a", "name: a\n  annotations: [hunter2]", "metadata.annotations is not a mapping"),
        ("Secret", "List", "a list needs items"),
    ] {
        assert_refused(
            format!("---\n---\n{}", yaml("a").replace(from, to)),
            &format!("document 2, line 3: {cause}"),
        );
    }
    assert_refused("hunter2", "document 1, line 1: expected an object");
    assert_refused(
        json!([object("a"), {"kind": "List", "items": [{}]}]),
        "line 1, item 2, item 1: an object has no",
    );
}

#[test]
fn a_duplicate_names_both_documents_whatever_its_version() {
    let site = |api_version: &str| yaml("a").replace("v1", api_version);
    assert_eq!(
        refusal([site("x.io/v1"), site("y.io/v1"), site("x.io/v2")].join("---\n")),
        "document 3, line 11: Secret a is already defined in document 1, line 1"
    );
}

#[test]
fn a_refused_source_adds_nothing_and_duplicates_count_across_sources() {
    let (bare, spelled) = (yaml("a"), yaml("a") + "  namespace: shop\n");
    for (first, second) in [(&bare, &spelled), (&spelled, &bare)] {
        let mut bundle = Manifests::default().default_namespace("shop");
        bundle.add("one", first).unwrap();
        let error = bundle.add("two", &format!("{}---\n{second}", yaml("b"))).unwrap_err().to_string();
        assert!(error.starts_with("two, document 2") && error.contains("in one, document 1"), "{error}");
        bundle.add("three", &format!("{}---\n{bare}  namespace: other", yaml("b"))).unwrap();
        assert_eq!(bundle.len(), 3);
    }
}

#[test]
fn the_debug_form_shows_no_value() {
    let bundle = Manifests::parse(&(yaml("a") + "stringData: {password: hunter2}")).unwrap();
    assert_eq!(format!("{bundle:?}"), r#"{"Secret a"}"#);
}

#[test]
fn size_and_count_are_limited_across_sources() {
    let mut bundle = Manifests::parse(&format!("{}v: {}", yaml("big"), "x".repeat(4 << 20))).unwrap();
    let error = bundle.add("more", &" ".repeat(MAX_BYTES - (4 << 20))).unwrap_err();
    assert_eq!(error.to_string(), "more: the text is over the limit of 32 MiB");

    bundle
        .add("many", &Value::from_iter((1..MAX_OBJECTS).map(|n| object(&n.to_string()))).to_string())
        .unwrap();
    let error = bundle.add("more", &yaml("a")).unwrap_err();
    assert_eq!(error.to_string(), "more, document 1, line 1: over the limit of 20000 objects");

    for text in [yaml("a"), object("a").to_string()] {
        let mut bundle = Manifests::default();
        bundle.usage.values = MAX_VALUES - 9;
        bundle.add("last", &text).unwrap();
        assert!(bundle.add("more", &text).unwrap_err().to_string().ends_with("2000000 keys and values"));
    }
}

#[test]
fn nesting_is_limited_also_through_aliases() {
    let nested = |depth: usize, core: &str| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(field(&nested(MAX_DEPTH - 1, "")).is_array());
    for text in [
        yaml("a") + "v: " + &nested(MAX_DEPTH, ""),
        yaml("a") + "v: " + &nested(100_000, ""),
        "- ".repeat(100_000),
        nested(100_000, ""),
        format!("a: &a {}\nb: {}", nested(60, ""), nested(60, "*a")),
    ] {
        assert_refused(text, "nested deeper than the limit of 100 levels");
    }
}

#[test]
fn the_memory_of_values_is_limited_whatever_makes_them_large() {
    let level = |n: usize| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let nested = "{a: ".repeat(10) + "1" + &"}".repeat(10);
    for text in [
        format!("k0: &a0 ha\n{}", (1..12).map(level).collect::<String>()),
        format!("k0: &a0 {nested}\n{}", (1..5).map(level).collect::<String>()),
        format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000)),
        format!("v: [{}]", "{a: 1},".repeat(50_000)),
        format!("{{\"v\": [{}1]}}", r#"{"a":1},"#.repeat(50_000)),
        // It fits once, but not with the copies that applying it takes.
        yaml("a") + &format!("v: [{}]", "{a: 1},".repeat(20_000)),
    ] {
        assert_refused(text, "need more than the limit of 28 MiB of memory");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn any_text_survives_as_json_and_as_json_inside_yaml(text in any::<String>()) {
        let mut expected = object("a");
        expected["v"] = text.into();
        prop_assert_eq!(objects(&expected), [expected.clone()]);
        prop_assert_eq!(objects(format!("---\n{expected}")), [expected]);
    }

    #[test]
    fn no_text_causes_a_panic(text in "([-:,#&*!|>'\"{}\\[\\] \n\r\té0x._a]|---|<<){0,40}") {
        let _ = Manifests::parse(&text);
        let _ = Manifests::parse(&(yaml("a") + "v: " + &text));
    }
}
