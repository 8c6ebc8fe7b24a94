// Package release holds no code, only tests: they hold the two promises of
// docs/reference/compatibility.md against earlier releases, which they build from this
// repository's history and run beside today's code on real Kafka.
package release
