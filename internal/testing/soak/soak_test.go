package main

import (
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

func TestMain(m *testing.M) {
	if os.Getenv(hostVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// A run this short is over before the caches have filled, so it tests the rounds and the samples, and not the verdict.
func TestShortSoak(t *testing.T) {
	if testing.Short() {
		t.Skip("needs Kafka, which -short leaves out")
	}
	kafkatest.Require(t, "java", "install Java 17 or later (Debian: default-jdk-headless)")
	kafkatest.Require(t, "mvn", "install Maven (Debian: maven)")
	s := &soak{length: time.Minute, dir: t.TempDir(), progress: t.Output()}
	if err := s.run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if s.compared.Load() == 0 || s.hostRestarts == 0 || s.brokerRestarts == 0 {
		t.Errorf("it compared %d records, and restarted %d hosts and %d brokers", s.compared.Load(), s.hostRestarts, s.brokerRestarts)
	}
	for _, f := range figures() {
		if value := f.of(s.samples[len(s.samples)-1]); value <= 0 {
			t.Errorf("%s is %d", f.name, value)
		}
	}
}

func TestEachDifferenceInARecordShows(t *testing.T) {
	original := kgo.Record{Offset: 7, Timestamp: time.UnixMilli(5), Key: []byte("k"), Value: []byte{}}
	for name, change := range map[string]func(*kgo.Record){
		"offset":    func(r *kgo.Record) { r.Offset++ },
		"time":      func(r *kgo.Record) { r.Timestamp = time.UnixMilli(6) },
		"key":       func(r *kgo.Record) { r.Key = nil },
		"value":     func(r *kgo.Record) { r.Value = []byte("v") },
		"tombstone": func(r *kgo.Record) { r.Value = nil },
		"header":    func(r *kgo.Record) { r.Headers = []kgo.RecordHeader{{Key: "h"}} },
	} {
		copied := original
		if change(&copied); difference(&original, &copied, true) == nil || (difference(&original, &copied, false) == nil) != (name == "offset") {
			t.Errorf("another %s is misjudged", name)
		}
	}
}

func TestTheStateCountsAllThatHasNoTombstone(t *testing.T) {
	var r stateReader
	for _, record := range [][2]string{
		{"a", `{"key":"c/mirrors/soak/topics/once1-plain","deleted":true}`},
		{"b", `{"key":"c/mirrors/soak/topics/once2-plain","value":{}}`},
		{"c", `{"key":"c/mirrors/soak/topics/again-plain","deleted":true}`},
		{"d", `{"key":"c/claims/standing-plain","value":{}}`},
	} {
		r.apply(&kgo.Record{Key: []byte(record[0]), Value: []byte(record[1])})
	}
	r.apply(&kgo.Record{Key: []byte("d")})
	if size := r.count(); size.Records != 3 || r.hasTopic("once1-plain") || !r.hasTopic("once2-plain") {
		t.Errorf("got %+v", size)
	}
}
