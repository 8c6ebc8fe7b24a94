package mirror_test

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

var droppingAll = mirror.WithMasks(mirror.Mask{Topics: []string{".*"}, Version: "1", Apply: func(*kgo.Record) (bool, error) { return false, nil }})

// ownPool is as a program might have written one before there were masks.
type ownPool struct{ fetch.Pool }

func (ownPool) Close() {}

func TestMasksAreRefusedWithAPoolThatWouldIgnoreThem(t *testing.T) {
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	own := mirror.WithPool(func(context.Context, fetch.Config) (fetch.Pool, error) { return ownPool{}, nil })

	if err := mirrortest.Start(t, "dr", a, b, own, droppingAll).AwaitExit(); !errors.Is(err, mirror.ErrInvalid) {
		t.Errorf("Run gives %v", err)
	}
}

func TestNoFirstCopyBeginsWhileHostsDifferInTheirMasks(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		m, _ := r.run(mirror.WithTopics("new"))
		r.run(mirror.WithTopics("new"), droppingAll)

		mirrortest.Must(t, "create a topic", r.source.CreateTopic("new", 1, nil))
		settle()
		settle()

		assertMentions(t, "the status", m.Status(), "the hosts have different masks")
		if m.Status().CaughtUp() {
			t.Error("the topic is being copied")
		}
	})
}

func TestAMirrorWithTheMaskTranslatesExactly(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		everyOther := mirror.WithMasks(mirror.Mask{Topics: []string{".*"}, Version: "1", Apply: func(r *kgo.Record) (bool, error) { return r.Offset%2 == 0, nil }})
		for range 1000 {
			r.write("dropped", "kept")
		}
		m, _ := r.run(everyOther, mirror.WithTranslatedTopics(".*"))
		got, err := m.Translate(t.Context(), mirror.TopicPartition{Topic: racedPartition.Topic}, 100)
		if err != nil || got != (mirror.Translation{Offset: 50, Exact: true}) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
