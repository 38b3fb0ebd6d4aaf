//! How much may be read. The docs of `Manifests` list the same numbers.

use serde_json::Value;

use super::memory;

pub(super) const MAX_BYTES: usize = 32 << 20;
pub(super) const MAX_OBJECTS: usize = 20_000;
pub(super) const MAX_VALUES: usize = 2_000_000;
/// Below the 128 levels that `serde_json` reads, with room for `managedFields`, which repeat an object's shape.
pub(super) const MAX_DEPTH: usize = 100;

/// Parsed values can take a hundred times the memory of their text, and with aliases any multiple. They may take this
/// much in any case, or else so many times the text.
const MEMORY: usize = 28 << 20;
const MEMORY_PER_BYTE: usize = 17;

/// What has been read so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    bytes: usize,
    objects: usize,
    pub(super) values: usize,
    /// The estimated memory of all values, and of the largest object.
    pub(super) memory: usize,
    largest: usize,
}

impl Usage {
    pub(super) fn count_text(&mut self, text: &str) -> Result<(), String> {
        self.bytes += text.len();
        within(self.bytes, MAX_BYTES, || format!("the text is over the limit of {} MiB", MAX_BYTES >> 20))
    }

    pub(super) fn count_object(&mut self, object: &Value) -> Result<(), String> {
        self.objects += 1;
        within(self.objects, MAX_OBJECTS, || format!("over the limit of {MAX_OBJECTS} objects"))?;
        self.largest = self.largest.max(memory::of(object));
        self.count_memory(memory::BOOKKEEPING)
    }

    /// Counts a key or a value, without its text or its members.
    pub(super) fn count_value(&mut self) -> Result<(), String> {
        self.values += 1;
        within(self.values, MAX_VALUES, || format!("over the limit of {MAX_VALUES} keys and values"))?;
        self.count_memory(memory::SLOT)
    }

    pub(super) fn count_memory(&mut self, bytes: usize) -> Result<(), String> {
        self.memory += bytes;
        let limit = MEMORY.max(self.bytes.saturating_mul(MEMORY_PER_BYTE));
        within(memory::of_pass(self.memory, self.largest), limit, || {
            format!(
                "the values, with what aliases copy, need more than the limit of {} MiB of memory for {} bytes of text",
                limit >> 20,
                self.bytes
            )
        })
    }
}

pub(super) fn check_depth(depth: usize) -> Result<(), String> {
    within(depth, MAX_DEPTH, too_deep)
}

pub(super) fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH} levels")
}

fn within(used: usize, limit: usize, cause: impl FnOnce() -> String) -> Result<(), String> {
    if used <= limit { Ok(()) } else { Err(cause()) }
}
