package mirror

// WithRateLimit bounds the bytes a second that each host fetches from the source, as they are
// on the wire (throttled.rate). The default, 0, is no limit. A batch is always fetched whole.
func WithRateLimit(bytesPerSecond int64) Option {
	return atLeast("throttled.rate", bytesPerSecond, 0, func(c *config) *int64 { return &c.rateLimit })
}

// SetRateLimit changes the limit of [WithRateLimit] on this host, also while it runs. 0 or less lifts it.
func (m *Mirror) SetRateLimit(bytesPerSecond int64) { m.rateLimit.Store(max(0, bytesPerSecond)) }
