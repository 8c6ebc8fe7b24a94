// Package testkit runs clusters and mirrors inside a test or an Example, with no Java and no container.
//
// Make two clusters with [NewCluster], write to one, and mirror it with [Start], or with your own service and
// [Cluster.Address]. [Cluster.Down] is the disaster. A call that fails ends the test, and all is closed when the test ends.
//
// The clusters are franz-go's kfake, with one broker on a loopback port. They show that your code and the mirror fit together, and
// not that your brokers suit the mirror: ask [mirror.Mirror.Check] that. They have no replicas and no authorizer, accept
// records and configs that Kafka refuses, and compact and expire records in their own way. docs/go/testing.md has the list.
package testkit
