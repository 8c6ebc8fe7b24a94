package brokermodel

// EventKind says what changed.
type EventKind int

// The kinds of event.
const (
	// BatchAppended and MarkerAppended mean that a leader's log grew. The write need not ever commit.
	BatchAppended EventKind = iota + 1
	MarkerAppended
	OffsetCommitted
	ConfigChanged
	TopicCreated
	TopicDeleted
	PartitionsAdded
	RecordsDeleted
)

// Event is one change to a cluster.
type Event struct {
	Kind EventKind
	// Client is empty for a change made through a control.
	Client string
	TopicPartition
	// Offset is the first offset appended, the offset committed, the new log start or the new number of partitions.
	Offset int64
	// Count is the number of offsets appended.
	Count         int64
	ProducerID    int64
	ProducerEpoch int16
	// Stale marks an append to a deposed leader, which never commits.
	Stale bool
	Group string
	// Configs holds the values set on the topic after a creation or change.
	Configs map[string]string

	batch  batch
	codecs *codecs
}

// Sequence gives the first sequence number of a BatchAppended event's batch.
func (e Event) Sequence() int32 { return e.batch.FirstSequence }

// Records decodes the batch of a BatchAppended event.
func (e Event) Records() []Record {
	if e.Kind != BatchAppended {
		return nil
	}
	return e.codecs.appendRecords(nil, e.batch, 0)
}

func (c *Cluster) tell(e Event) {
	if c.opts.Observer != nil {
		c.opts.Observer(e)
	}
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Header is a record's header.
type Header struct {
	Key   string
	Value []byte
}

// Record is a record as a consumer sees it. The bytes of one that the cluster returns must not be changed.
type Record struct {
	// Offset is ignored on append.
	Offset int64
	// Timestamp is in milliseconds. On append, 0 stands for now.
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}
