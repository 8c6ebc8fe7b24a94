// Package properties reads the Java .properties files that Kafka operators already have,
// and turns them into the arguments of [mirror.New] or of a franz-go client.
//
// [Load] reads a file. [File.Cluster] takes its client keys: bootstrap.servers, client.id,
// security.protocol, ssl.* and sasl.*. [File.Options] takes the mirror's, which [MirrorKeys] lists.
// Other keys are ignored, and [File.Warnings] tells of those that look like mistakes.
//
// [File.Flow] reads the file of MirrorMaker 2 instead, which names both clusters and what to copy.
//
// A value may hold ${env:NAME}, ${file:PATH:KEY} or ${directory:PATH:NAME}, as with Kafka's config providers.
//
// Every error matches [mirror.ErrInvalid]. Errors and warnings name the file, the line and the key.
// They never quote a value, since a stray backslash can put a password into any of them.
package properties
