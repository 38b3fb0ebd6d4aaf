use std::{mem, sync::Arc};

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use kelson::{
    object::{Kind, RawObject},
    port::{ApiError, Reason, WatchEvent, WatchStream},
};
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    list::well_formed,
    status::error_of,
    transport::{broken_off, fault, text},
};

/// Far above the 3 MiB to which the server limits a write.
const LARGEST_EVENT: usize = 64 << 20;

/// The events in the body of a watch, up to and including the first error.
pub(super) fn events(body: Body, kind: Kind, server: Arc<str>) -> WatchStream {
    let reader = Reader { body, chunk: Bytes::new(), partial: Vec::new(), kind, server };
    let events = stream::try_unfold(reader, |mut reader| async move {
        Ok(reader.next_event().await?.map(|event| (event, reader)))
    });
    events.boxed()
}

struct Reader {
    body: Body,
    /// What is unread of the latest chunk.
    chunk: Bytes,
    /// The start of a line that earlier chunks left open.
    partial: Vec<u8>,
    kind: Kind,
    server: Arc<str>,
}

impl Reader {
    async fn next_event(&mut self) -> Result<Option<WatchEvent>, ApiError> {
        while let Some(line) = self.next_line().await? {
            let line = text(line.trim_ascii());
            let event = match usual_change(&self.kind, &line) {
                None if !line.is_empty() => self.any_event(&line)?,
                event => event,
            };
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    /// A line that lies within one chunk, as most do, is not copied.
    async fn next_line(&mut self) -> Result<Option<Bytes>, ApiError> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.chunk) {
                let line = self.chunk.split_to(end);
                self.chunk.advance(1);
                if self.partial.is_empty() {
                    return Ok(Some(line));
                }
                self.partial.extend_from_slice(&line);
                return Ok(Some(mem::take(&mut self.partial).into()));
            }
            self.partial.extend_from_slice(&mem::take(&mut self.chunk));
            if self.partial.len() > LARGEST_EVENT {
                return Err(self.failed(Reason::Internal, &format!("an event is over {LARGEST_EVENT} bytes")));
            }
            match self.body.frame().await {
                Some(Ok(frame)) => self.chunk = frame.into_data().unwrap_or_default(),
                Some(Err(error)) => return Err(broken_off(&self.server, &error)),
                None if self.partial.is_empty() => return Ok(None),
                None => return Err(self.failed(Reason::Unavailable, "it ended in the middle of an event")),
            }
        }
    }

    /// `None` for an event that is skipped.
    fn any_event(&self, line: &str) -> Result<Option<WatchEvent>, ApiError> {
        let unreadable = |error| self.failed(Reason::Internal, &fault(&error));
        let Envelope { r#type, object } = serde_json::from_str(line).map_err(unreadable)?;
        let object = object.get();
        Ok(match r#type.as_str() {
            "ERROR" => return Err(error_of(&serde_json::from_str(object).map_err(unreadable)?)),
            "BOOKMARK" => well_formed(&self.kind, object)
                .map(|bookmark| WatchEvent::Bookmark(bookmark.resource_version().into())),
            other => change(other).and_then(|change| well_formed(&self.kind, object).map(change)),
        })
    }

    fn failed(&self, reason: Reason, cause: &str) -> ApiError {
        ApiError::new(reason, format!("cannot read the watch of {} from {}: {cause}", self.kind, self.server))
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    r#type: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// A change laid out as kube-apiserver writes it. Cutting the envelope off saves a scan of the whole object.
fn usual_change(kind: &Kind, line: &str) -> Option<WatchEvent> {
    let (r#type, rest) = line.strip_prefix(r#"{"type":""#)?.split_once('"')?;
    let change = change(r#type)?;
    let object = rest.strip_prefix(r#","object":"#)?.strip_suffix('}')?;
    RawObject::parse_trimmed(kind, object).ok().map(change)
}

fn change(r#type: &str) -> Option<fn(RawObject) -> WatchEvent> {
    match r#type {
        "ADDED" => Some(WatchEvent::Added),
        "MODIFIED" => Some(WatchEvent::Modified),
        "DELETED" => Some(WatchEvent::Deleted),
        _ => None,
    }
}
