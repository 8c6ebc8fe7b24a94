package ledger

// Settings is what a mirror knows of one topic's configs.
type Settings struct {
	// Source holds the source's true values, which the destination gets at failover.
	Source map[string]string `json:"source,omitempty"`
	// MaxBatchBytes is the destination's max.message.bytes when it was last read.
	MaxBatchBytes int32 `json:"maxBatchBytes,omitempty"`
}
