//! An in-memory Kubernetes cluster and a test kit for Kelson operators.
