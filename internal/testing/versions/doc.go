// Package versions holds the tests that mirror between different Kafka releases.
//
// By default they run the oldest source into the newest destination, and the
// refusals. With CLUSTERMIRROR_VERSIONS=all they run every pair in docs/reference/versions.md.
package versions
