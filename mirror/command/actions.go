package command

import (
	"context"

	"github.com/clustermirror/clustermirror/mirror"
)

// action is one thing that the command can do. A flag of its name selects it.
type action struct {
	name, summary string
	// value names the flag's value, if it has one.
	value string
	// needs names the flags that the action requires, and takes names the optional ones besides commonFlags.
	needs, takes []string
	do           func(context.Context, *command) error
}

var commonFlags = []string{"bootstrap-server", "command-config", "mm2-config", "flow", "store", "source-store", "json"}

// changing adds the flags that every action takes that changes state.
func changing(own ...string) []string { return append(own, "dry-run", "reason", "timeout") }

var actions = []action{
	{
		name: "run", summary: "Host the mirror until SIGINT or SIGTERM, creating it if needed.",
		needs: []string{"mirror", "mirror-config"}, takes: []string{"metrics-addr"},
		do: host,
	},
	{
		name: "create", summary: "Register the mirror. Nothing is copied until a host runs it.",
		needs: []string{"mirror", "mirror-config"}, takes: changing(),
		do: create,
	},
	{
		name: "start", summary: "Mirror stopped topics again, and those of --topics that topics.include leaves out.",
		needs: []string{"mirror"}, takes: changing("topics"),
		do: change((*mirror.Admin).Start),
	},
	{
		name: "pause", summary: "Copy and sync nothing for the topics, which stay read-only.",
		needs: []string{"mirror"}, takes: changing("topics"),
		do: change((*mirror.Admin).Pause),
	},
	{
		name: "resume", summary: "Undo --pause.",
		needs: []string{"mirror"}, takes: changing("topics"),
		do: change((*mirror.Admin).Resume),
	},
	{
		name: "stop", summary: "Fail over, on the destination alone, and report what may have been lost.",
		needs: []string{"mirror"}, takes: changing("topics", "headroom", "mirror-config"),
		do: stop,
	},
	{
		name: "promote", summary: "Cut over with no loss. At SIGINT or --timeout it undoes its steps.",
		needs: []string{"mirror", "mirror-config"}, takes: changing("topics", "quiet-period", "accept-loss"),
		do: promote,
	},
	{
		name: "reverse", summary: "Promote, and start the topics in the opposite mirror, on the old source.",
		needs: []string{"mirror", "mirror-config"}, takes: changing("topics", "quiet-period", "accept-loss"),
		do: reverse,
	},
	{
		name: "recover", summary: "Retry FAILED partitions. One that has diverged needs --policy.",
		needs: []string{"mirror"}, takes: changing("topics", "policy"),
		do: change((*mirror.Admin).Recover),
	},
	{
		name: "delete", summary: "Unregister a mirror whose topics are all STOPPED, or with --topics take those out of it. The data stays.",
		needs: []string{"mirror"}, takes: changing("topics"),
		do: change((*mirror.Admin).Delete),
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
		name: "status", summary: "Say whether a failover now is safe, and what it would lose. Ends with status 1 if it is not.",
		needs: []string{"mirror"}, takes: []string{"topics", "max-loss", "mirror-config", "timeout"},
		do: status,
	},
	{
		name: "check", summary: "Tell what running the mirror would meet, for a failback too. Changes nothing.",
		needs: []string{"mirror-config"}, takes: []string{"mirror", "topics", "timeout"},
		do: check,
	},
	{
		name: "verify", summary: "Compare both clusters record by record.",
		needs: []string{"mirror", "mirror-config"}, takes: []string{"topics", "timeout"},
		do: verify,
	},
	{
		name: "history", summary: "Show who changed what, when and why.",
		needs: []string{"mirror"}, takes: []string{"topics", "timeout"},
		do: history,
	},
	{
		name: "translate", summary: "Give the destination offset for a source offset, or for each TOPIC PARTITION OFFSET line of standard input, or for a time.",
		needs: []string{"mirror"}, takes: []string{"topics", "partition", "offset", "to-datetime", "mirror-config", "timeout"},
		do: translate,
	},
	{
		name: "export-stranded", value: "FILE", summary: "Write the records that only the destination has to FILE, as JSON Lines.",
		needs: []string{"mirror"}, takes: []string{"topics", "timeout"},
		do: exportStranded,
	},
}
