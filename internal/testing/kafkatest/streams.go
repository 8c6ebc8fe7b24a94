package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"go.uber.org/multierr"
)

// Application is a Java program that is built against Kafka Streams. Its main method takes the path of a properties file.
type Application struct {
	guard                *guard
	classpath, mainClass string
}

// BuildApplication compiles one source file against the Kafka Streams of [DefaultVersion], which Maven fetches.
func BuildApplication(ctx context.Context, source string) (_ *Application, err error) {
	a := &Application{mainClass: strings.TrimSuffix(filepath.Base(source), ".java")}
	if source, err = filepath.Abs(source); err != nil {
		return nil, err
	}
	if a.guard, err = startGuard(); err != nil {
		return nil, err
	}
	if a.classpath, err = resolveJars(ctx, a.guard, "kafka-streams", DefaultVersion, ""); err == nil {
		err = a.guard.run(ctx, "javac", "-cp", a.classpath, "-d", a.guard.dir, source)
	}
	if err != nil {
		return nil, multierr.Append(fmt.Errorf("build %s: %w", source, err), a.Close())
	}
	return a, nil
}

// Close kills every instance, and deletes their files.
func (a *Application) Close() error { return a.guard.close() }

// Instance is one process of an [Application].
type Instance struct{ node *node }

// Start launches an instance with no local state.
func (a *Application) Start(settings map[string]string) (*Instance, error) {
	dir, err := os.MkdirTemp(a.guard.dir, "instance-")
	if err != nil {
		return nil, err
	}
	n := &node{dir: dir, mainClass: a.mainClass}
	if err := os.WriteFile(n.configPath(), []byte(formatProperties(settings)+formatProperties(map[string]string{"state.dir": n.dataDir()})), 0o600); err != nil {
		return nil, err
	}
	return &Instance{n}, n.launch(a.guard, []string{
		"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", a.guard.dir + string(os.PathListSeparator) + a.classpath,
	})
}

// Kill crashes the instance, unless it has ended.
func (i *Instance) Kill() error { return i.end(syscall.SIGKILL) }

// Shutdown lets the instance close, and waits until it is gone.
func (i *Instance) Shutdown() error { return i.end(syscall.SIGTERM) }

func (i *Instance) end(sig syscall.Signal) error {
	if err := i.node.stop(sig); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// LogTail returns the last lines of the instance's log.
func (i *Instance) LogTail() string { return i.node.logTail() }
