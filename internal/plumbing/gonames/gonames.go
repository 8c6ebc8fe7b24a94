// Package gonames tells a Go program what the flags and keys in a text are called in package mirror.
//
// Remedies are worded once, for the command and its file, and are stored that way, since any reader may get them.
// Package mirror adds the Go names as it hands a text out.
package gonames

import (
	"slices"
	"strings"
	"unicode"
)

// Table has the Go name of each flag and key that the library's texts mention. A test in the root package keeps it complete.
var Table = map[string]string{
	"--accept-loss":     "AcceptLoss",
	"--check":           "Mirror.Check",
	"--delete":          "Admin.Delete",
	"--describe":        "Admin.Describe",
	"--export-stranded": "Admin.Stranded",
	"--policy":          "UsingPolicy",
	"--promote":         "Admin.Promote",
	"--recover":         "Admin.Recover",
	"--resume":          "Admin.Resume",
	"--run":             "Mirror.Run",
	"--start":           "Admin.Start",
	"--stop":            "Admin.Stop",
	"--to-datetime":     "Admin.OffsetsAt",
	"--topics":          "OnTopics",
	"--translate":       "Admin.Translate",

	"acls.exclude":                 "WithoutACLs",
	"acls.include":                 "WithACLs",
	"admin.principals":             "WithAdminPrincipals",
	"batches.merge":                "WithBatchMerging",
	"buffer.memory":                "WithBufferMemory",
	"deleted.topics.policy":        "WithDeletedTopicsPolicy",
	"destination.principal":        "WithDestinationPrincipal",
	"destructive.sync.delay.ms":    "WithDestructiveSyncDelay",
	"divergence.policy":            "WithDivergencePolicy",
	"groups.exclude":               "WithoutGroups",
	"groups.hold.max.ms":           "WithGroupsMaxHold",
	"groups.include":               "WithGroups",
	"groups.prefix":                "WithGroupPrefix",
	"groups.refresh.interval.ms":   "WithGroupsRefreshInterval",
	"history.retention.ms":         "WithHistoryRetention",
	"log.start.offset.sync":        "WithoutSync(SyncLogStart)",
	"schemas.source.url":           "WithSourceRegistry",
	"schemas.destination.url":      "WithDestinationRegistry",
	"schemas.include":              "WithSchemas",
	"metadata.refresh.interval.ms": "WithMetadataRefreshInterval",
	"padding.max.offsets":          "WithPaddingBudget",
	"position.group":               "WithPositionGroup",
	"quotas.include":               "WithQuotas",
	"replication.factor":           "WithReplicationFactor",
	"session.timeout.ms":           "WithSessionTimeout",
	"start.position":               "WithStartPosition",
	"throttled.rate":               "WithRateLimit",
	"topic.properties.exclude":     "WithoutTopicConfigs",
	"topics.exclude":               "WithoutTopics",
	"topics.include":               "WithTopics",
	"topics.packed":                "WithPackedTopics",
	"topics.prefix":                "WithTopicPrefix",
	"topics.rename":                "WithTopicRenames",
	"topics.translated":            "WithTranslatedTopics",
	"transactions.atomic.groups":   "WithAtomicGroups",
	"transactions.atomic.topics":   "WithAtomicTopics",
}

// Add ends a text with the Go names of the flags and keys in it and in the texts that are shown beside it, as in
// "run --recover [in Go: Admin.Recover for --recover]". It changes nothing within the text, which may quote a topic that is named like a key.
func Add(text string, beside ...string) string {
	var notes []string
	for _, part := range append(slices.Clip(beside), text) {
		for word := range strings.FieldsFuncSeq(part, endsWord) {
			word = strings.TrimRight(word, ".")
			if name, known := Table[word]; known {
				if note := name + " for " + word; !slices.Contains(notes, note) && !strings.Contains(text, note) {
					notes = append(notes, note)
				}
			}
		}
	}
	if len(notes) == 0 {
		return text
	}
	return text + " [in Go: " + strings.Join(notes, ", ") + "]"
}

func endsWord(char rune) bool {
	return !unicode.IsLetter(char) && !unicode.IsDigit(char) && char != '.' && char != '-' && char != '_'
}
