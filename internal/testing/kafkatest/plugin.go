package kafkatest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func (c *Cluster) ownClassesDir() string { return filepath.Join(c.guard.dir, "classes") }

// nodeClasspath has the plug-in last, since the archive of classes fits only a path that begins with Kafka's.
func (c *Cluster) nodeClasspath() string {
	if c.opts.Plugin == "" {
		return c.kafka.classpath
	}
	return c.kafka.classpath + string(os.PathListSeparator) + c.ownClassesDir()
}

func (c *Cluster) compilePlugin(ctx context.Context) error {
	if c.opts.Plugin == "" {
		return nil
	}
	source := filepath.Join(c.guard.dir, "Plugin.java")
	if err := os.WriteFile(source, []byte(c.opts.Plugin), 0o600); err != nil {
		return err
	}
	return c.guard.run(ctx, "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", c.kafka.classpath, "-d", c.ownClassesDir(), source)
}

// ClientClasspath has Maven fetch Kafka's client and one library for it. It skips like [New].
func ClientClasspath(t testing.TB, group, artifact, version string) string {
	t.Helper()
	requireKafka(t)
	g, err := startGuard()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = g.close() }()
	library := fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", group, artifact, version)
	classpath, err := resolveJars(t.Context(), g, "kafka-clients", DefaultVersion, library)
	if err != nil {
		t.Fatal(err)
	}
	return classpath
}
