// Package mirror copies Kafka topics from one cluster to another, with every
// record at the same offset.
//
//	source := mirror.Cluster(kgo.SeedBrokers("east:9092"))
//	destination := mirror.Cluster(kgo.SeedBrokers("west:9092"))
//	m, err := mirror.New("dr", source, destination, mirror.WithTopics("orders.*"))
//	...
//	err = m.Run(ctx)
//
// Any number of processes may run the same mirror: they share its partitions.
// [Admin] describes, pauses and stops a mirror from any process, and needs only the destination.
package mirror
