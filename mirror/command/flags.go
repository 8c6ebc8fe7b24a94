package command

import (
	"errors"
	"flag"
	"io"
	"maps"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

// command is one call of the program.
type command struct {
	output
	stdin  io.Reader
	action action
	// argument is the value of the flag that selects the action, as in --export-stranded FILE.
	argument string
	// files holds the .properties files that have been read, by path.
	files map[string]*properties.File
	// flow is nil without --mm2-config.
	flow   *properties.Flow
	stores stores

	bootstrapServer, commandConfig string
	mirror, mirrorConfig           string
	mm2Config, flowName            string
	topics                         patternList
	failed, watch, dryRun          bool
	acceptLoss                     bool
	reason, metricsAddr            string
	policy                         mirror.Policy
	// These are nil unless given.
	headroom, partition, offset *int64
	datetime                    *time.Time
	// These are 0 for the action's default.
	timeout, quietPeriod, maxLoss time.Duration
}

// options defines every flag that is not an action. The word in backquotes names its value.
func (c *command) options() *flag.FlagSet {
	flags := flag.NewFlagSet("kafka-mirrors", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.bootstrapServer, "bootstrap-server", "", "The destination's brokers, as `HOST:PORT,...`.")
	flags.StringVar(&c.commandConfig, "command-config", "", "A .properties `FILE` with the destination's client settings.")
	flags.StringVar(&c.mirror, "mirror", "", "The mirror's `NAME`.")
	flags.StringVar(&c.mirrorConfig, "mirror-config", "", "A .properties `FILE` with the source's client settings and the mirror's keys.")
	flags.StringVar(&c.mm2Config, "mm2-config", "", "MirrorMaker 2's own `FILE`, in the place of --bootstrap-server, --command-config and --mirror-config. --mirror then defaults to the flow's aliases, sorted, as in A-B.")
	flags.StringVar(&c.flowName, "flow", "", "The flow of --mm2-config, as `'A->B'`, if it enables several. The opposite of an enabled flow serves for a failback.")
	flags.StringVar((*string)(&c.stores.own), "store", "", "The `URL` of the store that has the mirror's state, one of "+c.stores.known()+". The default is "+c.stores.place()+".")
	flags.StringVar((*string)(&c.stores.source), "source-store", "", "The `URL` of the store that has the mirrors into the source, as for a failback, if it is not that of --store.")
	flags.Var(&c.topics, "topics", "Only the topics whose whole name matches one of `REGEX,...`.")
	flags.BoolVar(&c.failed, "failed", false, "Only FAILED partitions.")
	flags.BoolVar(&c.watch, "watch", false, "Refresh every second, until interrupted: in place on a terminal, and else by printing again.")
	flags.BoolVar(&c.json, "json", false, "Print JSON, also for an error. With --run, log in JSON.")
	flags.BoolVar(&c.dryRun, "dry-run", false, "Tell what would happen, and change nothing.")
	flags.BoolVar(&c.acceptLoss, "accept-loss", false, "Go on although the copy lacks records that the source holds.")
	flags.StringVar(&c.reason, "reason", "", "`TEXT` for the history.")
	flags.Func("timeout", "Give up after a `DURATION` such as 90s or 5m. The default is 2m for a change, none for --check, --verify, --to-datetime and --export-stranded, and else 30s.", duration(&c.timeout))
	flags.Func("quiet-period", "The `DURATION` for which the source must take no write. The default is 1s where its writers can be shut out, and else 10s.", duration(&c.quietPeriod))
	flags.Func("max-loss", "End with status 1 if the recovery point may be older than a `DURATION`.", duration(&c.maxLoss))
	flags.Func("headroom", "Leave `N` offsets unused in each partition. If no more were stranded, a failback keeps identical offsets.", count(&c.headroom, math.MaxInt64))
	flags.Func("policy", "One of `append|rebuild`: keep the stranded records and copy on, or save them, delete the topic and copy it again.", c.setPolicy)
	flags.Func("metrics-addr", "Serve /metrics, /healthz and /readyz on `HOST:PORT`. Port 0 takes a free one, which is logged.", c.setMetricsAddr)
	flags.Func("partition", "Partition `P` of the one topic that --topics matches.", count(&c.partition, math.MaxInt32))
	flags.Func("offset", "Offset `N` on the source.", count(&c.offset, math.MaxInt64))
	flags.Func("to-datetime", "Find each partition's first record at or after a `TIME` such as 2026-03-01T09:30:00Z. With no zone it is UTC.", c.setDatetime)
	return flags
}

func duration(value *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *value, err = time.ParseDuration(text); err != nil || *value <= 0 {
			return errors.New("it must be above 0 and have a unit, as in 90s or 5m")
		}
		return nil
	}
}

func count(value **int64, most int64) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 || n > most {
			return errors.New("it must be a whole number that is neither negative nor too large")
		}
		*value = &n
		return nil
	}
}

func (c *command) setPolicy(text string) error {
	if c.policy = mirror.Policy(text); c.policy != mirror.Append && c.policy != mirror.Rebuild {
		return errors.New("it must be append or rebuild")
	}
	return nil
}

func (c *command) setMetricsAddr(text string) error {
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return errors.New("it must be HOST:PORT, as in 127.0.0.1:9464")
	}
	c.metricsAddr = text
	return nil
}

// asksForJSON finds --json even after a wrong argument, where package flag stops parsing, so that the error can be JSON.
func asksForJSON(args []string) (asked bool) {
	for _, arg := range args {
		if name, value, valued := strings.Cut(arg, "="); name == "--json" || name == "-json" {
			on, _ := strconv.ParseBool(value)
			asked = on || !valued
		}
	}
	return asked
}

// actionFlag defines the flag that selects an action.
func (c *command) actionFlag(flags *flag.FlagSet, a action) (chosen *bool) {
	if a.value == "" {
		return flags.Bool(a.name, false, a.summary)
	}
	chosen = new(bool)
	flags.Func(a.name, a.summary, func(text string) error {
		// If the user has left the value out, package flag passes the next flag as the value.
		if text == "" || strings.HasPrefix(text, "-") {
			return errors.New("it needs a " + a.value)
		}
		c.argument, *chosen = text, true
		return nil
	})
	return chosen
}

func (c *command) parse(args []string) error {
	flags := c.options()
	chosen := make(map[string]*bool)
	for _, a := range actions {
		chosen[a.name] = c.actionFlag(flags, a)
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		c.action = action{do: help}
		return nil
	case err != nil:
		// The errors of package flag spell flags with one hyphen, and the help spells them with two.
		return usageError{errors.New(strings.NewReplacer(": -", ": --", "flag -", "flag --").Replace(err.Error()))}
	case strings.Contains(flags.Arg(0), "://"):
		return usagef("unexpected argument %s", storeURL(flags.Arg(0)))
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
		// Without this check, "--reason --dry-run" would take --dry-run for the reason, and make the change for real.
		if f.Name == "reason" && strings.HasPrefix(f.Value.String(), "--") {
			return usagef("--reason needs a TEXT, and is followed by %s", f.Value)
		}
	}
	supplied, err := checkFlowFlags(given)
	if err != nil {
		return err
	}
	for _, name := range a.needs {
		if !slices.Contains(supplied, name) && !slices.ContainsFunc(given, func(f *flag.Flag) bool { return f.Name == name }) {
			return usagef("--%s needs --%s", a.name, name)
		}
	}
	return nil
}

// patternList is the value of --topics. The empty list matches every name.
type patternList struct {
	expressions []string
	compiled    []*regexp.Regexp
}

func (l *patternList) String() string { return strings.Join(l.expressions, ",") }

func (l *patternList) Set(list string) error {
	expressions := properties.SplitPatterns(list)
	if len(expressions) == 0 {
		return errors.New("it is empty")
	}
	for _, expression := range expressions {
		compiled, err := regexp.Compile(expression)
		if err != nil {
			return err
		}
		compiled.Longest()
		l.expressions, l.compiled = append(l.expressions, expression), append(l.compiled, compiled)
	}
	return nil
}

func (l *patternList) match(name string) bool {
	return len(l.compiled) == 0 || slices.ContainsFunc(l.compiled, func(r *regexp.Regexp) bool { return r.FindString(name) == name })
}

// options adds --topics, if it was given, to a call's other options.
func (l *patternList) options(others ...mirror.ActionOption) []mirror.ActionOption {
	if len(l.expressions) == 0 {
		return others
	}
	return append(others, mirror.OnTopics(l.expressions...))
}
