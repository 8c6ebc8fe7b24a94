package coordinator

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"
)

// topicFormat is the version of the records that this code reads and writes.
const topicFormat = 1

// topicAttempt identifies one try at writing a key. It is the Kafka record's
// key, "<key>/<generation>/<version in hex>.<try>".
type topicAttempt struct {
	key        string
	generation int64   // counts the key's writes, deletions included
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

// topicRecord is a decoded record of the topic.
type topicRecord struct {
	topicAttempt
	value   []byte
	deleted bool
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

// topicEnvelope repeats the key, as a console consumer hides record keys by default.
func topicEnvelope(key, field string, content []byte) []byte {
	quotedKey, _ := json.Marshal(key) // a string cannot fail
	return fmt.Appendf(nil, `{"format":%d,"key":%s,"%s":%s}`, topicFormat, quotedKey, field, content)
}

var errNewerTopicFormat = errors.New("written by a newer clustermirror")

// decodeTopicRecord copies what it keeps. Even with an error, the result names
// the key that the record belongs to, if that can be told.
func decodeTopicRecord(recordKey string, recordValue []byte) (topicRecord, error) {
	attempt, keyOK := parseTopicAttempt(recordKey)
	record := topicRecord{topicAttempt: attempt}
	var envelope struct {
		Format  int             `json:"format"`
		Key     string          `json:"key"`
		Value   json.RawMessage `json:"value"`
		Base64  *string         `json:"base64"`
		Deleted bool            `json:"deleted"`
	}
	// A field of another type does not stop the decoding of the others.
	err := json.Unmarshal(recordValue, &envelope)
	hasValue, hasBase64 := envelope.Value != nil, envelope.Base64 != nil
	switch {
	case envelope.Format > topicFormat:
		err = fmt.Errorf("%w, in format %d, and this one reads format %d", errNewerTopicFormat, envelope.Format, topicFormat)
	case err != nil:
	case envelope.Format != topicFormat:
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
