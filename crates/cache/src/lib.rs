//! Pooled informers, raw-byte stores and per-owner caches for Kelson operators.
