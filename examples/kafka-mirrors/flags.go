package main

import (
	"errors"
	"flag"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// command is one call of the program.
type command struct {
	output
	action action

	bootstrapServer, commandConfig string
	mirror, mirrorConfig           string
	topics                         patternList
	failed, watch                  bool
	// timeout is 0 for the action's default.
	timeout time.Duration
}

// options defines every flag that is not an action. The word in backquotes names its value.
func (c *command) options() *flag.FlagSet {
	flags := flag.NewFlagSet("kafka-mirrors", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.bootstrapServer, "bootstrap-server", "", "The destination's brokers, as `HOST:PORT,...`.")
	flags.StringVar(&c.commandConfig, "command-config", "", "A .properties `FILE` with the destination's client settings.")
	flags.StringVar(&c.mirror, "mirror", "", "The mirror's `NAME`.")
	flags.StringVar(&c.mirrorConfig, "mirror-config", "", "A .properties `FILE` with the source's client settings and the mirror's keys.")
	flags.Var(&c.topics, "topics", "Only the topics whose whole name matches one of `REGEX,...`.")
	flags.BoolVar(&c.failed, "failed", false, "Only FAILED partitions.")
	flags.BoolVar(&c.watch, "watch", false, "Print again every second, until interrupted.")
	flags.BoolVar(&c.json, "json", false, "Print JSON. With --run, log in JSON.")
	flags.Func("timeout", "Give up after a `DURATION` such as 90s or 5m. The default is 30s, and none for --verify.", c.setTimeout)
	return flags
}

func (c *command) setTimeout(text string) (err error) {
	if c.timeout, err = time.ParseDuration(text); err != nil || c.timeout <= 0 {
		return errors.New("it must be above 0 and have a unit, as in 90s or 5m")
	}
	return nil
}

func (c *command) parse(args []string) error {
	flags := c.options()
	chosen := make(map[string]*bool)
	for _, a := range actions {
		chosen[a.name] = flags.Bool(a.name, false, a.summary)
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		c.action = action{do: help}
		return nil
	case err != nil:
		// Package flag names flags with one hyphen.
		return usageError{errors.New(strings.NewReplacer(": -", ": --", "flag -", "flag --").Replace(err.Error()))}
	case flags.NArg() > 0:
		return usagef("unexpected argument %q", flags.Arg(0))
	}
	picked := slices.DeleteFunc(slices.Clone(actions), func(a action) bool { return !*chosen[a.name] })
	if len(picked) != 1 {
		return usagef("give exactly one of --%s", strings.Join(slices.Sorted(maps.Keys(chosen)), ", --"))
	}
	c.action = picked[0]
	var given []*flag.Flag
	flags.Visit(func(f *flag.Flag) {
		if chosen[f.Name] == nil {
			given = append(given, f)
		}
	})
	return c.action.check(given)
}

// check refuses a flag that would have no effect, and an empty one, which is often an unset shell variable.
func (a action) check(given []*flag.Flag) error {
	for _, f := range given {
		if !slices.Contains(slices.Concat(commonFlags, a.needs, a.takes), f.Name) {
			return usagef("--%s does not take --%s", a.name, f.Name)
		}
		if value, ok := f.Value.(flag.Getter); ok && value.Get() == "" {
			return usagef("--%s is empty", f.Name)
		}
	}
	for _, name := range a.needs {
		if !slices.ContainsFunc(given, func(f *flag.Flag) bool { return f.Name == name }) {
			return usagef("--%s needs --%s", a.name, name)
		}
	}
	return nil
}
