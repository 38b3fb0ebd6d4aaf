//! Runs Kelson operators against a real Kubernetes cluster, through kube.
