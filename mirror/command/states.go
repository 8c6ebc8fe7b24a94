package command

import (
	"log/slog"
	"slices"

	"github.com/clustermirror/clustermirror/mirror"
)

// stateNews has what a host logs when topics reach a state. The others pass within moments, and a failure has a line of its own.
var stateNews = map[mirror.State]string{
	mirror.Mirroring: "topics are MIRRORING",
	mirror.Paused:    "topics are PAUSED, and nothing is copied until --resume",
	mirror.Stopped:   "topics are STOPPED: they are no longer copied, and applications may write to them on the destination",
}

// loggedStates holds the last state that was logged for each topic.
type loggedStates map[string]mirror.State

// log writes one line for each state that topics have reached, with all of their partitions, since the last call.
func (logged loggedStates) log(logger *slog.Logger, status mirror.Status) {
	states := make(map[string]mirror.State)
	for _, p := range status.Partitions {
		if state, seen := states[p.Topic]; seen && state != p.State && state != mirror.Failed && p.State != mirror.Failed {
			states[p.Topic] = mirror.LogAlignment
		} else if state != mirror.Failed {
			states[p.Topic] = p.State
		}
	}
	reached := make(map[mirror.State][]string)
	for topic, state := range states {
		// FAILED is remembered, so that the log tells when the topic is copied again.
		if logged[topic] != state && (stateNews[state] != "" || state == mirror.Failed) {
			logged[topic], reached[state] = state, append(reached[state], topic)
		}
	}
	for topic := range logged {
		if states[topic] == "" {
			delete(logged, topic)
		}
	}
	for state, news := range stateNews {
		if topics := reached[state]; len(topics) > 0 {
			slices.Sort(topics)
			logger.Info(news, "mirror", status.Mirror, "topics", some(topics))
		}
	}
}
