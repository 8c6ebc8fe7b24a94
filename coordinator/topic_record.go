package coordinator

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// attemptFormat is the format of values and deletions, which every release reads.
	attemptFormat = 1
	// floorFormat is that of floors, and the newest that this code reads.
	floorFormat = 2

	// floorPrefix begins a floor's record key. That is no attempt's, so a release that cannot read the floor refuses every key.
	floorPrefix = "floor-"
	// maxGeneration is the highest that fits a record key.
	maxGeneration = 1e18 - 1
)

// topicAttempt identifies one try at writing a key. It is the Kafka record's
// key, "<key>/<generation>/<version in hex>.<try>".
type topicAttempt struct {
	key        string
	generation int64   // rises with each write of the key, deletions included
	version    Version // random, and the same for every try of one call
	try        int
}

var topicAttemptPattern = regexp.MustCompile(`(?s)^(.+)/([1-9][0-9]{0,17})/([0-7][0-9a-f]{15})\.([1-9][0-9]{0,8})$`)

func (a topicAttempt) recordKey() string {
	return fmt.Sprintf("%s/%d/%016x.%d", a.key, a.generation, int64(a.version), a.try)
}

func parseTopicAttempt(recordKey string) (topicAttempt, bool) {
	parts := topicAttemptPattern.FindStringSubmatch(recordKey)
	if parts == nil {
		return topicAttempt{}, false
	}
	// The pattern admits only numbers that fit.
	generation, _ := strconv.ParseInt(parts[2], 10, 64)
	version, _ := strconv.ParseInt(parts[3], 16, 64)
	try, _ := strconv.Atoi(parts[4])
	return topicAttempt{key: parts[1], generation: generation, version: Version(version), try: try}, version != 0
}

// topicRecord is a decoded record of the topic: an attempt, or else a floor.
type topicRecord struct {
	topicAttempt
	value          []byte
	deleted        bool
	byFirstRelease bool
	floor          int64
}

// encodeTopicValue splices a JSON value in as it is, since encoding/json would
// change its spacing and escapes. Space around it would not survive decoding.
func encodeTopicValue(key string, value []byte) []byte {
	if json.Valid(value) && utf8.Valid(value) && len(bytes.TrimSpace(value)) == len(value) {
		// The envelope can take a value past the decoder's nesting limit.
		if record := topicEnvelope(key, "value", value); json.Valid(record) {
			return record
		}
	}
	return topicEnvelope(key, "base64", append(base64.StdEncoding.AppendEncode([]byte{'"'}, value), '"'))
}

func encodeTopicDeletion(key string) []byte { return topicEnvelope(key, "deleted", []byte("true")) }

// topicEnvelope repeats the key, as a console consumer hides record keys by default. It also names the newest format that the writer reads.
func topicEnvelope(key, field string, content []byte) []byte {
	quotedKey, _ := json.Marshal(key) // a string cannot fail
	return fmt.Appendf(nil, `{"format":%d,"reads":%d,"key":%s,"%s":%s}`, attemptFormat, floorFormat, quotedKey, field, content)
}

// newTopicFloor gives each floor a record key of its own. The cleaner must leave them all, since each voids what follows it.
func newTopicFloor(generation int64) topicWrite {
	return topicWrite{key: floorPrefix + rand.Text(), value: fmt.Appendf(nil, `{"format":%d,"floor":%d}`, floorFormat, generation)}
}

var errNewerTopicFormat = errors.New("written by a newer clustermirror")

// decodeTopicRecord copies what it keeps. Even with an error, the result names
// the key that the record belongs to, if that can be told.
func decodeTopicRecord(recordKey string, recordValue []byte) (topicRecord, error) {
	attempt, keyOK := parseTopicAttempt(recordKey)
	record := topicRecord{topicAttempt: attempt}
	var envelope struct {
		Format  int             `json:"format"`
		Reads   int             `json:"reads"`
		Floor   int64           `json:"floor"`
		Key     string          `json:"key"`
		Value   json.RawMessage `json:"value"`
		Base64  *string         `json:"base64"`
		Deleted bool            `json:"deleted"`
	}
	// A field of another type does not stop the decoding of the others.
	err := json.Unmarshal(recordValue, &envelope)
	record.byFirstRelease = envelope.Reads < floorFormat
	hasValue, hasBase64 := envelope.Value != nil, envelope.Base64 != nil
	switch {
	case envelope.Format > floorFormat:
		err = fmt.Errorf("%w, in format %d, and this one reads up to format %d", errNewerTopicFormat, envelope.Format, floorFormat)
	case err != nil:
	case envelope.Format == floorFormat:
		if record.floor = envelope.Floor; keyOK || !strings.HasPrefix(recordKey, floorPrefix) || record.floor <= 0 || record.floor >= maxGeneration {
			err = errors.New("it has the format of a floor, and is none")
		}
	case envelope.Format != attemptFormat:
		err = errors.New("it names no known format")
	case !keyOK || envelope.Key != attempt.key:
		err = errors.New("its record key does not match its content")
	case hasValue && !hasBase64 && !envelope.Deleted:
		record.value = envelope.Value
	case hasBase64 && !hasValue && !envelope.Deleted:
		record.value, err = base64.StdEncoding.DecodeString(*envelope.Base64)
	case envelope.Deleted && !hasValue && !hasBase64:
		record.deleted = true
	default:
		err = errors.New("it needs exactly one of value, base64 and deleted")
	}
	return record, err
}
