package properties

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/mirror"
)

// ErrFlow is wrapped by the error of [File.Flow] if its argument does not pick one flow of the file.
var ErrFlow = errors.New("name one flow")

// Flow is one direction of a file for MirrorMaker 2's dedicated mode, such as A->B, as the arguments of a mirror.
// It is safe for concurrent use, and prints as its name.
type Flow struct {
	direction           direction
	source, destination *File
	// own has the mirror's own keys. They replace what MirrorMaker's keys give in translated, and merged has the lists that take from both.
	own                *File
	translated, merged []mirror.Option
	errs               error
	warnings, ignored  []Warning
}

// Flows names the flows that a file of MirrorMaker's enables, as in "A->B".
func (f *File) Flows() ([]string, error) {
	file, err := readMakerFile(f)
	if err != nil {
		return nil, err
	}
	enabled, err := file.enabled()
	return lists.Map(enabled, direction.String), err
}

// Flow reads one flow of a file of MirrorMaker's, by the rules of Kafka 4. The empty name stands for the only flow that is enabled.
//
// The opposite of an enabled flow may be named too, for a failback. Unless the file enables it, it selects no topic,
// and so copies only those that [mirror.Admin.Reverse] or [mirror.Admin.Start] gives it.
//
// A fault in the flow's other keys shows only in the method that needs them, so that none stands in the way of a failover.
func (f *File) Flow(name string) (*Flow, error) {
	file, err := readMakerFile(f)
	if err != nil {
		return nil, err
	}
	enabled, err := file.enabled()
	if err != nil {
		return nil, err
	}
	chosen, err := chooseFlow(name, enabled)
	if err != nil {
		return nil, fmt.Errorf("%w: %s %w", mirror.ErrInvalid, f.name, err)
	}
	return translateFlow(file, chosen, !slices.Contains(enabled, chosen)), nil
}

// chooseFlow takes a name in any letter case, unless that leaves two flows.
func chooseFlow(name string, enabled []direction) (direction, error) {
	list := strings.Join(lists.Map(enabled, direction.String), ", ")
	switch name = strings.Join(strings.Fields(name), ""); {
	case len(enabled) == 0:
		return direction{}, errors.New("enables no flow: add a line such as A->B.enabled=true, with two of the aliases in clusters")
	case name == "" && len(enabled) == 1:
		return enabled[0], nil
	case name == "":
		return direction{}, fmt.Errorf("enables %s: %w", list, ErrFlow)
	}
	var alike []direction
	for _, d := range slices.Concat(enabled, lists.Map(enabled, direction.opposite)) {
		if d.String() == name {
			return d, nil
		} else if strings.EqualFold(d.String(), name) && !slices.Contains(alike, d) {
			alike = append(alike, d)
		}
	}
	if len(alike) != 1 {
		return direction{}, fmt.Errorf("enables %s, and %+q is neither among those nor the opposite of one: %w", list, name, ErrFlow)
	}
	return alike[0], nil
}

// String gives the flow's name, as in "A->B".
func (f *Flow) String() string { return f.direction.String() }

var notInMirrorName = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// MirrorName proposes a name for the mirror: the two aliases in sorted order, as in "A-B".
// Both directions get the same, since [mirror.Admin.Reverse] hands the topics to the opposite mirror of the same name.
func (f *Flow) MirrorName() string {
	a, b := f.direction.source, f.direction.target
	return notInMirrorName.ReplaceAllString(min(a, b)+"-"+max(a, b), "_")
}

// Source has the client keys with which MirrorMaker's consumer reads the source, for [File.Cluster] or [File.ClientOptions].
func (f *Flow) Source() *File { return f.source }

// Destination has the client keys with which MirrorMaker's producer writes to the destination.
func (f *Flow) Destination() *File { return f.destination }

// Options gives the options with which a mirror copies what the flow does, under the same names. The file may also hold the mirror's
// own keys, for all flows or after "A->B.". The error names each key that changes what is copied and cannot be honoured, such as a transform.
func (f *Flow) Options() ([]mirror.Option, error) {
	own, err := cmp.Or(f.own, new(File)).Options()
	if err = multierr.Append(f.errs, err); err != nil {
		return nil, err
	}
	return slices.Concat(f.translated, own, f.merged), nil
}

// AdminOptions is to [Flow.Options] what [File.AdminOptions] is to [File.Options]. Beside an error it gives those
// that it could read, since a fault in MirrorMaker's filters must not stand in the way of a failover.
func (f *Flow) AdminOptions() ([]mirror.AdminOption, error) {
	own, err := cmp.Or(f.own, new(File)).options(destinationRegistry)
	return forAdmin(slices.Concat(f.translated, own, f.merged)), multierr.Append(f.errs, err)
}

// Warnings tells where the mirror's result differs from MirrorMaker's on purpose, and of lines that look like mistakes.
func (f *Flow) Warnings() []Warning { return slices.Clone(f.warnings) }

// Ignored lists the other keys of the flow that have no effect here. Most of them tune MirrorMaker or its clients.
func (f *Flow) Ignored() []Warning { return slices.Clone(f.ignored) }

// direction is a flow, by the aliases of its clusters.
type direction struct{ source, target string }

func (d direction) String() string { return d.source + "->" + d.target }

func (d direction) opposite() direction { return direction{d.target, d.source} }

// prefix begins the keys that hold for this flow alone.
func (d direction) prefix() string { return d.String() + "." }
