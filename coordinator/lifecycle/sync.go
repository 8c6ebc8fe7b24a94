package lifecycle

import "time"

// SyncKind names a kind of metadata sync, in options and in status.
type SyncKind string

// The built-in kinds.
const (
	// SyncTopics finds topics on the source, and creates and grows them on the destination.
	SyncTopics SyncKind = "topics"
	// SyncConfigs keeps topic configs in step.
	SyncConfigs SyncKind = "configs"
	// SyncLogStart deletes from the destination what the source has deleted, after a delay.
	SyncLogStart SyncKind = "log-start"
	// SyncGroups keeps the positions of consumer, Streams and share groups in step.
	SyncGroups SyncKind = "groups"
	// SyncACLs keeps ACLs in step, and mirror topics read-only.
	SyncACLs SyncKind = "acls"
	// SyncPosition commits the mirror's position to a consumer group on the source. It is off by default.
	SyncPosition SyncKind = "position"
)

// SyncStatus is how one kind of metadata sync stands.
type SyncStatus struct {
	Kind SyncKind `json:"kind"`
	// LastSuccess is when the last round without an error began. It is zero if there was none.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// LastError stays after later rounds succeed: compare LastErrorAt with LastSuccess.
	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
	// Skipped is what the last round left undone. MoreSkipped counts what did not fit.
	Skipped     []Skipped `json:"skipped,omitempty"`
	MoreSkipped int       `json:"moreSkipped,omitempty"`
}

// Skipped is something that a metadata sync left undone on purpose.
type Skipped struct {
	// Subject is the topic, config key, group or ACL.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
}
