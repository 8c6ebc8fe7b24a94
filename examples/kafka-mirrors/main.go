// Command kafka-mirrors hosts, inspects and fails over mirrors. Run it with --help for its actions.
// To give it a store of your own, copy this file and add a line.
package main

import (
	"github.com/clustermirror/clustermirror/coordinator/etcdstore"
	"github.com/clustermirror/clustermirror/coordinator/pgstore"
	"github.com/clustermirror/clustermirror/mirror/command"
)

func main() {
	command.Main(
		command.WithStore("postgres", pgstore.Open),
		command.WithStore("postgresql", pgstore.Open),
		command.WithStore("etcd", etcdstore.Open),
	)
}
