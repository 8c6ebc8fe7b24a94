package coordinator

import (
	"errors"
	"strings"
	"testing"
)

func TestTopicRecordsRoundTrip(t *testing.T) {
	attempt := topicAttempt{key: "a/1/\"<é>\n", generation: 7, version: 255, try: 2}
	for value, readable := range map[string]bool{
		`{"a": "<\u0041>",  "b":1.50}`: true,
		"{\n}":                         true,
		"null":                         true,
		`""`:                           true,
		"":                             false,
		" 1":                           false,
		"{}\n":                         false,
		`1,"deleted":true`:             false,
		"\"\xff\"":                     false,
		strings.Repeat("[", 10000) + strings.Repeat("]", 10000): false,
	} {
		encoded := encodeTopicValue(attempt.key, []byte(value))
		record, err := decodeTopicRecord(attempt.recordKey(), encoded)
		if err != nil || record.topicAttempt != attempt || record.deleted || string(record.value) != value {
			t.Errorf("%.40q came back as %.40q, %v", value, record.value, err)
		}
		if strings.Contains(string(encoded), `"value":`+value) != readable {
			t.Errorf("%.40q was encoded as %.80s", value, encoded)
		}
	}
}

func TestTopicRecordFormatIsStable(t *testing.T) {
	for got, want := range map[string]string{
		topicAttempt{key: "a/b", generation: 3, version: 255, try: 1}.recordKey(): "a/b/3/00000000000000ff.1",

		string(encodeTopicValue("k", []byte(`{"n":1}`))): `{"format":1,"reads":2,"key":"k","value":{"n":1}}`,
		string(encodeTopicValue("k", []byte{0xff})):      `{"format":1,"reads":2,"key":"k","base64":"/w=="}`,
		string(encodeTopicDeletion("k")):                 `{"format":1,"reads":2,"key":"k","deleted":true}`,
		string(newTopicFloor(7).value):                   `{"format":2,"floor":7}`,
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTopicRecordsThatCannotBeRead(t *testing.T) {
	const key = "k/1/00000000000000ff.1"
	for _, test := range []struct {
		key, value string
		newer      bool
	}{
		{key, `{"key":[],"format":3}`, true},
		{"another layout", `{"format":3}`, true},
		{key, `{"format":2,"floor":1}`, false},
		{"floor-A", `{"format":2}`, false},
		{"floor-A", `{"format":2,"floor":9223372036854775807}`, false},
		{key, ``, false},
		{key, `{"format":1,"key":"k","value":`, false},
		{key, `{"key":"k","value":1}`, false},
		{key, `{"format":1,"key":"k"}`, false},
		{key, `{"format":1,"key":"k","value":1,"deleted":true}`, false},
		{key, `{"format":1,"key":"k","base64":"!"}`, false},
		{key, `{"format":1,"key":"other","value":1}`, false},
		{"k/1/0000000000000000.1", `{"format":1,"key":"k","value":1}`, false},
		{"k", `{"format":1,"key":"k","value":1}`, false},
	} {
		_, err := decodeTopicRecord(test.key, []byte(test.value))
		if err == nil || errors.Is(err, errNewerTopicFormat) != test.newer {
			t.Errorf("%s = %s gave error %v", test.key, test.value, err)
		}
	}
}
