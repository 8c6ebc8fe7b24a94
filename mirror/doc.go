// Package mirror copies Kafka topics from one cluster to another, with every
// record at the same offset.
//
//	source := mirror.Cluster(kgo.SeedBrokers("east:9092"))
//	destination := mirror.Cluster(kgo.SeedBrokers("west:9092"))
//	m, err := mirror.New("dr", source, destination, mirror.WithTopics("orders.*"))
//	...
//	err = m.Run(ctx)
//
// A process that calls [Mirror.Run] is a host of the mirror. Any number of hosts may run the same mirror, and they share its
// partitions. They keep their state on the destination, so a host needs no disk, and goes on after a restart where it was.
//
//   - [Mirror.Check] tells what a run would meet, and changes nothing.
//   - [Mirror.Status] and [WithEvents] tell how the copy stands. A cluster that is down or a partition that has failed shows
//     there, and does not end Run.
//   - An [Admin] gives orders from any process. [Admin.Stop] fails over after a disaster, and needs only the destination.
//     [Admin.Promote] is the planned move, which loses nothing.
//   - [WithShared] lets many mirrors in one process share clients and memory, and [WithMasks] changes or drops records.
//   - [WithStore], [WithPool] and [WithSynchronizer] replace a part of the mirror with your own.
//
// The examples run on clusters inside the process, from package testkit. The repository's docs/go/embedding.md goes through them step by step.
package mirror
