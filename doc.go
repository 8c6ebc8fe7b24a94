// Package clustermirror mirrors Kafka topics from one cluster to another with identical
// offsets, on unmodified brokers, inside your own service. It keeps configs, group offsets
// and ACLs in step, fails over with no offset translation, and fails back only the delta.
//
// This package has no code. Start with the first of these, which is all that most programs import:
//
//   - [github.com/clustermirror/clustermirror/mirror] runs a mirror, and has its status, events and admin actions.
//   - [github.com/clustermirror/clustermirror/mirror/metrics] exposes a mirror to Prometheus.
//   - [github.com/clustermirror/clustermirror/mirror/otelmetrics] does the same for OpenTelemetry.
//   - [github.com/clustermirror/clustermirror/mirror/properties] reads clusters, credentials and options from .properties files.
//   - [github.com/clustermirror/clustermirror/mirror/testkit] runs clusters and mirrors inside your tests.
//   - [github.com/clustermirror/clustermirror/coordinator] has the interface of a state backend, and two backends.
//   - [github.com/clustermirror/clustermirror/coordinator/pgstore] and [github.com/clustermirror/clustermirror/coordinator/etcdstore] are two more.
//   - [github.com/clustermirror/clustermirror/coordinator/storetest] checks a backend of your own.
//   - [github.com/clustermirror/clustermirror/coordinator/lifecycle] has the states and failures that all share.
//   - [github.com/clustermirror/clustermirror/fetch] copies partitions, and can be wrapped or replaced.
//   - [github.com/clustermirror/clustermirror/metasync] syncs metadata, and takes synchronizers of your own.
//   - [github.com/clustermirror/clustermirror/failover] stops and promotes.
//
// The manual is in the repository's docs folder: start with docs/go/embedding.md. Runnable programs are in examples.
package clustermirror
