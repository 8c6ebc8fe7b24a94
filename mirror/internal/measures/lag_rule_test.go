package measures

import (
	"testing"

	"github.com/clustermirror/clustermirror/mirror"
)

func TestWhenLagIsShown(t *testing.T) {
	for name, c := range map[string]struct {
		figure                     float64
		mirroring, failed, unknown int
		shown                      bool
	}{
		"caught up":                   {0, 2, 0, 0, true},
		"caught up beside a failure":  {0, 2, 1, 1, true},
		"behind beside an unknown":    {7, 2, 0, 1, true},
		"caught up beside an unknown": {0, 2, 1, 2, false},
		"all failed":                  {0, 0, 1, 1, false},
		"nothing to copy":             {0, 0, 0, 0, false},
	} {
		standing := mirror.Standing{States: map[mirror.State]int{mirror.Mirroring: c.mirroring, mirror.Failed: c.failed}, Unknown: c.unknown}
		if got := lagIsShown(c.figure, standing); got != c.shown {
			t.Errorf("%s: shown: %t", name, got)
		}
	}
}
