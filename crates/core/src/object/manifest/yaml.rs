//! Builds JSON values from a YAML parser's events. Going through serde would lose the difference between plain
//! and quoted scalars, on which kubectl's reading depends.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, StrInput};

use super::{
    Document,
    error::{Fault, repeated},
    limits::{Usage, check_depth, too_deep},
    memory,
    scalar::Scalar,
};

/// What the parser and the reader keep about an anchor, beside its value.
const ANCHOR: usize = 192;

pub(super) fn read(text: &str, usage: &mut Usage) -> Result<Vec<Document>, Fault> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { text, parser, usage, anchors: HashMap::new(), document: 1, line: 1 };
    reader.documents().map_err(|cause| Fault { document: reader.document, line: reader.line, cause })
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    usage: &'a mut Usage,
    /// Each value with its height.
    anchors: HashMap<usize, (Value, usize)>,
    document: usize,
    line: usize,
}

impl<'a> Reader<'a> {
    fn documents(&mut self) -> Result<Vec<Document>, String> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                Event::StreamStart | Event::DocumentStart(..) => self.anchors.clear(),
                Event::DocumentEnd => self.document += 1,
                Event::StreamEnd => return Ok(documents),
                event => {
                    let (number, line) = (self.document, self.line);
                    let (value, _) = self.value(event, 0)?;
                    documents.extend((!value.is_null()).then_some(Document { number, line, value }));
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, String> {
        match self.parser.next_event() {
            None => Ok(Event::StreamEnd),
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                let cause = match error.kind() {
                    ErrorKind::RecursionLimitExceeded => too_deep(),
                    // The parser's own message shows the character, which may be part of a secret.
                    ErrorKind::UnexpectedCharacter { .. } => {
                        format!("not valid YAML: unexpected character in column {}", error.marker().col() + 1)
                    }
                    kind => format!("not valid YAML: {kind}"),
                };
                Err(cause + hint(self.text, self.line))
            }
        }
    }

    /// The value that starts with `event`, inside `depth` collections, and its height: how many collections deep it is.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<(Value, usize), String> {
        self.usage.count_value()?;
        let anchor = event.anchor_id();
        let (value, height) = match event {
            Event::Scalar(text, style, _, tag) => {
                let value = Scalar::resolve(&text, style, tag.as_deref())?.into_value()?;
                self.usage.count_memory(value.as_str().map_or(0, memory::of_text))?;
                (value, 0)
            }
            Event::SequenceStart(..) => self.sequence(depth + 1)?,
            Event::MappingStart(..) => self.mapping(depth + 1)?,
            Event::Alias(anchor) => {
                let (value, height) = self.anchors.get(&anchor).ok_or("an alias is inside its own anchor")?;
                check_depth(depth + height)?;
                self.usage.count_memory(memory::of(value))?;
                (value.clone(), *height)
            }
            _ => return Err("not valid YAML: expected a value".into()),
        };
        if let Some(anchor) = anchor {
            self.usage.count_memory(ANCHOR + memory::of(&value))?;
            self.anchors.insert(anchor, (value.clone(), height));
        }
        Ok((value, height))
    }

    fn sequence(&mut self, depth: usize) -> Result<(Value, usize), String> {
        check_depth(depth)?;
        let (mut items, mut highest) = (Vec::new(), 0);
        loop {
            let (item, height) = match self.next()? {
                Event::SequenceEnd => break,
                event => self.value(event, depth)?,
            };
            items.push(item);
            highest = highest.max(height);
        }
        items.shrink_to_fit();
        Ok((items.into(), highest + 1))
    }

    fn mapping(&mut self, depth: usize) -> Result<(Value, usize), String> {
        check_depth(depth)?;
        let (mut map, mut highest) = (Map::new(), 0);
        // The keys that only a merge has given, which may still be written once.
        let mut inherited = HashSet::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                event => self.key(event, depth)?,
            };
            if let Some(key) = &key {
                if map.contains_key(key) && !inherited.remove(key) {
                    return Err(repeated(key));
                }
                self.usage.count_memory(memory::of_text(key))?;
            }
            let event = self.next()?;
            let (value, height) = self.value(event, depth)?;
            highest = highest.max(height);
            match key {
                Some(key) => drop(map.insert(key, value)),
                None => merge(&mut map, value, &mut inherited)?,
            }
        }
        self.usage.count_memory(memory::of_map(map.len()))?;
        Ok((map.into(), highest + 1))
    }

    /// The key that starts with `event`; none for the merge key.
    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<Option<String>, String> {
        let scalar = match &event {
            Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<" => None,
            Event::Scalar(text, style, _, tag) => Some(Scalar::resolve(text, *style, tag.as_deref())?),
            Event::Alias(_) => {
                return match self.value(event, depth)?.0 {
                    Value::String(key) => Ok(Some(key)),
                    key @ (Value::Bool(_) | Value::Number(_)) => Ok(Some(key.to_string())),
                    _ => Err("an alias that is used as a key does not stand for text".into()),
                };
            }
            _ => return Err("a key is a list or a mapping; is this a template that was not rendered?".into()),
        };
        if event.anchor_id().is_some() {
            self.value(event, depth)?;
        } else {
            self.usage.count_value()?;
        }
        scalar.map(Scalar::into_key).transpose()
    }
}

/// Names what pasting leaves behind, which is hard to tell from the parser's message. The parser may notice
/// it two lines late.
fn hint(text: &str, line: usize) -> &'static str {
    let suspect = |line: &str| match line.trim_start() {
        start if start.starts_with("```") => Some("; remove the Markdown fence"),
        start if start.starts_with("//") => Some("; a comment starts with #, not //"),
        _ => line.contains('\u{a0}').then_some("; there is a no-break space on this line or just before"),
    };
    text.lines().take(line).skip(line.saturating_sub(3)).find_map(suspect).unwrap_or_default()
}

/// As in kubectl, the first of several sources wins, and all of them win over keys written before the merge.
fn merge(
    map: &mut Map<String, Value>,
    sources: Value,
    inherited: &mut HashSet<String>,
) -> Result<(), String> {
    let sources = if let Value::Array(sources) = sources { sources } else { vec![sources] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err("the merge key << takes a mapping or a list of mappings".into());
        };
        for (key, value) in source {
            if map.insert(key.clone(), value).is_none() {
                inherited.insert(key);
            }
        }
    }
    Ok(())
}
