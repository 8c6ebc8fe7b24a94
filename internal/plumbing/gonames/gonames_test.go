package gonames

import "testing"

func TestAdd(t *testing.T) {
	for text, want := range map[string]string{
		"": "",
		"run --recover --policy append, or --policy rebuild": " [in Go: Admin.Recover for --recover, UsingPolicy for --policy]",
		"add it to topics.exclude.":                          " [in Go: WithoutTopics for topics.exclude]",
		"set divergence.policy=rebuild":                      " [in Go: WithDivergencePolicy for divergence.policy]",
		"see group.min.session.timeout.ms":                   "",
		"topics old--stop and topics.exclude_2 are gone":     "",
	} {
		got := Add(text)
		if got != text+want {
			t.Errorf("got %q, want %q", got, text+want)
		}
		if again := Add(got); again != got {
			t.Errorf("a second call gives %q", again)
		}
	}
	if got := Add("raise it", "buffer.memory is low"); got != "raise it [in Go: WithBufferMemory for buffer.memory]" {
		t.Errorf("with a text beside it: %q", got)
	}
}
