package main

import "context"

// action is one thing that the command can do. A flag of its name selects it.
type action struct {
	name, summary string
	// needs names the flags that must be given, and takes those that may be, besides commonFlags.
	needs, takes []string
	do           func(context.Context, *command) error
}

var commonFlags = []string{"bootstrap-server", "command-config", "json"}

var actions = []action{
	{
		name: "run", summary: "Host the mirror until SIGINT or SIGTERM, creating it if needed.",
		needs: []string{"mirror", "mirror-config"},
		do:    host,
	},
	{
		name: "list", summary: "List the mirrors into the destination.",
		takes: []string{"mirror", "timeout"},
		do:    list,
	},
	{
		name: "describe", summary: "Show each partition's offsets, lag and state. Without --mirror, of all mirrors.",
		takes: []string{"mirror", "topics", "failed", "watch", "timeout"},
		do:    describe,
	},
	{
		name: "verify", summary: "Compare both clusters record by record.",
		needs: []string{"mirror", "mirror-config"}, takes: []string{"topics", "timeout"},
		do: verify,
	},
}
