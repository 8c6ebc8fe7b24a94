// Package clustermirror mirrors Kafka topics from one cluster to another with
// identical offsets, on unmodified brokers, inside your own service.
//
// Most programs import only package mirror.
package clustermirror
