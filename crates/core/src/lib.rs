//! A framework for Kubernetes operators: a tree of steps, reusable blocks and a dynamic cache.
