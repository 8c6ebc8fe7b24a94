package kafkatest

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/multierr"
)

const serverScript = "kafka-server-start.sh"

// toolClasses has the class that each script in the bin folder of a Kafka download runs. Maven has the classes, and not the scripts.
var toolClasses = map[string]string{
	"kafka-console-consumer.sh":   "org.apache.kafka.tools.consumer.ConsoleConsumer",
	"kafka-console-producer.sh":   "org.apache.kafka.tools.ConsoleProducer",
	"kafka-consumer-groups.sh":    "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"kafka-producer-perf-test.sh": "org.apache.kafka.tools.ProducerPerformance",
	"kafka-storage.sh":            "kafka.tools.StorageTool",
	"kafka-topics.sh":             "org.apache.kafka.tools.TopicCommand",
}

// A Desk is what someone has who has downloaded Kafka: its scripts, a folder and free ports, but no cluster yet.
// Whatever is started at it ends with the test.
type Desk struct {
	guard *guard
	ports portClaims
}

// NewDesk skips like [New].
func NewDesk(t testing.TB) *Desk {
	t.Helper()
	requireKafka(t)
	guard, err := startGuard()
	if err != nil {
		t.Fatal(err)
	}
	d := &Desk{guard: guard}
	t.Cleanup(func() {
		if err := multierr.Append(guard.close(), d.ports.release()); err != nil {
			t.Errorf("clear the desk: %v", err)
		}
	})
	if err := d.writeScripts(t.Context()); err != nil {
		t.Fatal(err)
	}
	return d
}

// Dir is a scratch folder.
func (d *Desk) Dir() string { return d.guard.dir }

// Bin is the folder with Kafka's scripts.
func (d *Desk) Bin() string { return filepath.Join(d.Dir(), "bin") }

// Command prepares a process. Neither it nor its children outlive the test.
func (d *Desk) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return d.guard.command(ctx, program, args...)
}

// Addr gives a free loopback address for a broker. The next port is free too, for its controller.
func (d *Desk) Addr() (addr string, err error) {
	for range 100 {
		if addr, err = d.ports.claim(); err != nil {
			return "", err
		}
		first := netip.MustParseAddrPort(addr)
		if err = d.ports.hold(netip.AddrPortFrom(first.Addr(), first.Port()+1).String()); err == nil {
			break
		}
	}
	return addr, err
}

func (d *Desk) writeScripts(ctx context.Context) error {
	options := Options{Version: DefaultVersion}
	kafka, err := install(ctx, options.Version)
	if err != nil {
		return err
	}
	tools, err := resolveJars(ctx, d.guard, "kafka-tools", options.Version, "")
	if err != nil {
		return err
	}
	// The broker's jars come first, since the archive of classes serves only a class path that begins with them.
	jars := filepath.SplitList(kafka.classpath)
	for _, jar := range filepath.SplitList(tools) {
		// A second logger would make each tool print a warning.
		if !slices.Contains(jars, jar) && !strings.Contains(filepath.Base(jar), "slf4j") {
			jars = append(jars, jar)
		}
	}
	write := func(name, class, logLevel string) error {
		script := fmt.Sprintf("#!/bin/sh\nexec java %s -Xlog:disable '-XX:SharedArchiveFile=%s' -Dorg.slf4j.simpleLogger.defaultLogLevel=%s -cp '%s' %s \"$@\"\n",
			strings.Join(options.jvmFlags(), " "), kafka.classArchive(), logLevel, strings.Join(jars, string(filepath.ListSeparator)), class)
		return os.WriteFile(filepath.Join(d.Bin(), name), []byte(script), 0o755)
	}
	err = multierr.Append(os.Mkdir(d.Bin(), 0o755), write(serverScript, "kafka.Kafka", "info"))
	for name, class := range toolClasses {
		err = multierr.Append(err, write(name, class, "error"))
	}
	return err
}
