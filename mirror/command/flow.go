package command

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/mirror/properties"
)

// replacedByFlow names the flags whose place --mm2-config takes.
var replacedByFlow = []string{"bootstrap-server", "command-config", "mirror-config"}

// checkFlowFlags gives the flags that --mm2-config makes unnecessary, if it is given.
func checkFlowFlags(given []*flag.Flag) (supplied []string, _ error) {
	has := func(name string) bool {
		return slices.ContainsFunc(given, func(f *flag.Flag) bool { return f.Name == name })
	}
	if !has("mm2-config") {
		if has("flow") {
			return nil, usagef("--flow needs --mm2-config")
		}
		return nil, nil
	}
	if i := slices.IndexFunc(replacedByFlow, has); i >= 0 {
		return nil, usagef("--mm2-config takes the place of --%s: give only one of them", replacedByFlow[i])
	}
	return []string{"mirror", "mirror-config"}, nil
}

// loadFlow reads the file of --mm2-config, if there is one, and names the mirror after its flow unless --mirror does.
func (c *command) loadFlow() error {
	if c.mm2Config == "" || c.action.name == "" {
		return nil
	}
	file, err := properties.Load(c.mm2Config, properties.WithLogger(c.logger()), logins)
	if err != nil {
		return err
	}
	if c.flow, err = file.Flow(c.flowName); errors.Is(err, properties.ErrFlow) {
		return fmt.Errorf("%w with --flow 'SOURCE->TARGET', in quotes, since a shell takes > for a redirection", err)
	} else if err != nil {
		return err
	}
	// Without --mirror, --list and --describe show all mirrors into the destination, whichever way that is named.
	if c.mirror == "" && (slices.Contains(c.action.needs, "mirror") || c.action.name == "check") {
		c.mirror = c.flow.MirrorName()
	}
	if slices.Contains([]string{"check", "create", "run"}, c.action.name) {
		c.noteFlow()
	}
	return nil
}

// noteFlow tells how the mirror differs from MirrorMaker. It is for the actions that set a mirror up, since it would crowd out the others' notes.
func (c *command) noteFlow() {
	for _, w := range c.flow.Warnings() {
		c.notef("%s", w)
	}
	ignored := mapped(c.flow.Ignored(), func(w properties.Warning) string {
		if w.Key == "" {
			return fmt.Sprint("line ", w.Line)
		}
		return w.Key
	})
	if len(ignored) > 0 {
		c.notef("%s: ignoring keys that have no effect on this mirror: %s", c.mm2Config, strings.Join(ignored, ", "))
	}
}

// oppositeFlags says how to name the clusters for the mirror in the other direction.
func (c *command) oppositeFlags() string {
	if c.flow == nil {
		return "the old source as --bootstrap-server and this cluster in --mirror-config"
	}
	source, target, _ := strings.Cut(c.flow.String(), "->")
	return fmt.Sprintf("--mm2-config %s --flow '%s->%s'", c.mm2Config, target, source)
}
