//! How much may be read. The docs of `Manifests` list the same numbers.

pub(super) const MAX_BYTES: usize = 32 << 20;
pub(super) const MAX_OBJECTS: usize = 20_000;
/// Parsed values take far more memory than their text, so the limit on text is not enough.
pub(super) const MAX_VALUES: usize = 2_000_000;
const MAX_COPIED_VALUES: usize = 500_000;
/// Below the 128 levels that `serde_json` reads, with room for `managedFields`, which repeat an object's shape.
pub(super) const MAX_DEPTH: usize = 100;

/// What has been read so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    bytes: usize,
    objects: usize,
    pub(super) values: usize,
    copied: Weight,
}

/// The size of a value with all that is in it.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    values: usize,
    bytes: usize,
    /// How many collections deep it is.
    pub(super) depth: usize,
}

impl Weight {
    pub(super) const EMPTY_COLLECTION: Self = Self { values: 1, bytes: 0, depth: 1 };

    pub(super) fn scalar(text: &str) -> Self {
        Self { values: 1, bytes: text.len(), depth: 0 }
    }

    pub(super) fn include(&mut self, inner: Self) {
        self.values += inner.values;
        self.bytes += inner.bytes;
        self.depth = self.depth.max(inner.depth + 1);
    }
}

impl Usage {
    pub(super) fn count_text(&mut self, text: &str) -> Result<(), String> {
        self.bytes += text.len();
        within(self.bytes, MAX_BYTES, || format!("the text is over the limit of {} MiB", MAX_BYTES >> 20))
    }

    pub(super) fn count_object(&mut self) -> Result<(), String> {
        self.objects += 1;
        within(self.objects, MAX_OBJECTS, || format!("over the limit of {MAX_OBJECTS} objects"))
    }

    pub(super) fn count_value(&mut self) -> Result<(), String> {
        self.values += 1;
        within(self.values, MAX_VALUES, || format!("over the limit of {MAX_VALUES} keys and values"))
    }

    pub(super) fn count_copy(&mut self, weight: Weight) -> Result<(), String> {
        self.copied.include(weight);
        within(self.copied.values, MAX_COPIED_VALUES, || {
            format!("anchors and aliases expand past the limit of {MAX_COPIED_VALUES} keys and values")
        })?;
        within(self.copied.bytes, MAX_BYTES, || {
            format!("anchors and aliases expand past the limit of {} MiB", MAX_BYTES >> 20)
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
