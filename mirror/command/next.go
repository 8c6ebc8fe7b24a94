package command

import (
	"cmp"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/mirror"
)

// This file tells an operator what to run next, as a whole command that can be pasted.

var plainWord = regexp.MustCompile(`^[\w./:,=@+-]+$`)

// quoted makes a text one word for a shell.
func quoted(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// flagWith gives a flag with its value, or nothing if it has none.
func flagWith(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{"--" + name, quoted(value)}
}

// onDestination gives a command for this call's destination and store. A store's URL may hold a password, so it is not repeated.
func (c *command) onDestination(words ...string) string {
	var store string
	if store = string(c.stores.own); store != "" && c.stores.own != topicStore {
		store = "URL"
	}
	return strings.Join(slices.Concat(
		[]string{"kafka-mirrors"}, flagWith("bootstrap-server", c.bootstrapServer), flagWith("command-config", c.commandConfig),
		flagWith("mm2-config", c.mm2Config), flagWith("flow", c.flowName), flagWith("store", store), words,
	), " ")
}

// onMirror is onDestination for a whole mirror.
func (c *command) onMirror(name string, words ...string) string {
	return c.onDestination(append(flagWith("mirror", name), words...)...)
}

// onTopics is onMirror with this call's --topics, so that a pasted command takes no more topics than this one did.
func (c *command) onTopics(name string, words ...string) string {
	for _, expression := range c.topics.expressions {
		words = append(words, flagWith("topics", expression)...)
	}
	return c.onMirror(name, words...)
}

// needingSource adds the flag that names the source to an action.
func (c *command) needingSource(action string) []string {
	if c.mm2Config != "" {
		return []string{action}
	}
	return append([]string{action}, flagWith("mirror-config", cmp.Or(c.mirrorConfig, "FILE"))...)
}

func (c *command) runAHost(name string) string { return c.onMirror(name, c.needingSource("--run")...) }

// afterDivergence leaves the policy to the operator, since one of the two deletes a topic.
// For the same reason no pasted line takes several topics at once.
func (c *command) afterDivergence(name string, failures []*mirror.Failure) []string {
	choose := "Then, with append or rebuild as the POLICY: " + c.onTopics(name, "--recover", "--policy", "POLICY")
	if slices.ContainsFunc(failures, func(f *mirror.Failure) bool { return f.Topic != failures[0].Topic }) {
		choose = "Then, for each TOPIC, with append or rebuild as its POLICY: " + c.onMirror(name, "--recover", "--policy", "POLICY", "--topics", "TOPIC")
	}
	return []string{"To save the stranded records: " + c.onTopics(name, "--export-stranded", "stranded.jsonl"), choose}
}

func diverged(err error) bool {
	return errors.Is(err, mirror.ErrDiverged) || errors.Is(err, mirror.ErrForeignWrite)
}

// afterError gives the lines that follow an error. The library's errors say what is wrong, but cannot know this call's flags.
func (c *command) afterError(err error) []string {
	transition, illegal := errors.AsType[*mirror.TransitionError](err)
	_, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, mirror.ErrUnknownMirror):
		return []string{"To list the mirrors into this cluster: " + c.onDestination("--list")}
	case errors.Is(err, mirror.ErrUnknownTopic) && c.action.name != "start":
		return []string{"To list the mirror's topics: " + c.onMirror(c.mirror, "--describe")}
	case diverged(err) && errors.As(err, new(oppositeError)):
		return []string{
			"These partitions are on the old source. Give that cluster as --bootstrap-server to see or recover them.",
			"If applications still write there, do not recover: run --stop there, since the opposite mirror now treats their topics as copies.",
		}
	case (errors.Is(err, mirror.ErrLoop) || errors.Is(err, mirror.ErrClusterChanged)) && c.bootstrapServer != "" && c.mirrorConfig != "":
		return []string{"--bootstrap-server must name the destination, and bootstrap.servers in " + c.mirrorConfig + " the source."}
	case diverged(err):
		return c.afterDivergence(c.mirror, failuresIn(err))
	case illegal && c.action.name == "delete":
		return []string{
			"A stop ends the copy, and makes the topics writable. If you mean that: " + c.onTopics(c.mirror, "--stop"),
			"To move applications here with no loss, promote instead: " + c.onTopics(c.mirror, c.needingSource("--promote")...),
		}
	case illegal && transition.State == mirror.Stopped:
		return []string{
			"Applications may be writing to that topic here, and --start would make it a read-only copy again.",
			"If this is a failback, give the old source as --bootstrap-server.",
		}
	case illegal:
		first := map[mirror.State]string{mirror.Pausing: "--resume", mirror.Paused: "--resume", mirror.Stopping: "--stop"}[transition.State]
		if first != "" {
			return []string{"To do that: " + c.onMirror(c.mirror, first, "--topics", quoted(regexp.QuoteMeta(transition.Topic)))}
		}
	case unreachable && c.bootstrapServer != "" && !slices.Contains(c.action.needs, "mirror-config"):
		return []string{"--bootstrap-server must name the destination, the cluster that has the copies. In a disaster that is the one that is still up."}
	}
	return nil
}
