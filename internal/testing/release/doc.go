// Package release builds earlier releases from this repository's history. Its tests run them beside
// today's code on real Kafka, and so hold the two promises of docs/reference/compatibility.md.
package release
