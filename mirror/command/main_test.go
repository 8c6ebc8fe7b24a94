package command

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

const (
	describeHead = "MIRROR TOPIC PARTITION SOURCE-OFFSET DESTINATION-OFFSET LAG STATE"
	listHead     = "MIRROR TOPICS SOURCE-CLUSTER-ID SOURCE-BOOTSTRAP-SERVER"
	verifyHead   = "MIRROR TOPIC PARTITION COMPARED NOT-COMPARED LAG RESULT"
)

func TestLifeOfAMirror(t *testing.T) {
	t.Parallel()
	// The cluster's ID would clear the screen if it were printed as it is.
	source, destination := mirrortest.FakeSite(t, kfake.ClusterID("east\x1b[2J")), mirrortest.FakeSite(t)
	source.CreateTopic("orders", 2)
	source.CreateTopic("private", 1)
	source.Write("orders", 0, mirrortest.Records(0, 5)...)
	config := writeFile(t, "\uFEFFbootstrap.servers = "+address(source)+" ", "topics.exclude=priv.{1,9}, __.*", "linger.ms=5", "topics.exlude=x")
	call := func(args ...string) *process {
		return start(t, append(args, "--bootstrap-server", address(destination))...)
	}
	onMirror := func(args ...string) *process {
		return call(append(args, "--mirror", "dr", "--mirror-config", config)...)
	}
	awaitTable := func(want string, args ...string) {
		mirrortest.Eventually(t, want, func() error {
			if got := call(args...).wait(exitDone).table(); got != describeHead+" | "+want {
				return errors.New(got)
			}
			return nil
		})
	}

	call("--describe", "--json").wait(exitDone).expectTable("[]")
	call("--describe", "--mirror", "dr").wait(exitFailed).expectNotes("unknown mirror")
	onMirror("--verify").wait(exitFailed).expectNotes("unknown mirror")

	host := onMirror("--run")
	awaitTable("dr orders 0 5 5 0 MIRRORING | dr orders 1 0 0 0 MIRRORING", "--describe")
	call("--list").wait(exitDone).expectTable(listHead, `dr 1 east\u001b[2J `+address(source))
	if rows := call("--list", "--json").wait(exitDone).rows(); len(rows) != 1 || rows[0]["sourceClusterId"] != "east\x1b[2J" {
		t.Errorf("--list --json gave %v", rows)
	}
	call("--describe", "--failed").wait(exitDone).expectTable(describeHead)
	call("--describe", "--topics", "order").wait(exitDone).expectTable(describeHead)
	onMirror("--verify").wait(exitDone).expectTable(verifyHead, "dr orders 0 5 0 0 VERIFIED", "dr orders 1 0 0 0 VERIFIED")
	host.stop(syscall.SIGTERM).expectTable().expectNotes("msg=stopped", "key=topics.exlude")

	call("--describe").wait(exitDone).expectTable(describeHead, "dr orders 0 - - - LOG_ALIGNMENT", "dr orders 1 - - - LOG_ALIGNMENT").expectNotes("no host")
	const unknown = `[{"mirror":"dr","topic":"orders","partition":0,"sourceOffset":null,"destinationOffset":null,"lag":null,` +
		`"state":"LOG_ALIGNMENT","retryAttempt":0,"errorMessage":"no host reports on this partition","offsetsIdentical":true,`
	if got := call("--describe", "--json").wait(exitDone).table(); !strings.HasPrefix(got, unknown) {
		t.Errorf("--describe --json gave %s", got)
	}

	source.Write("orders", 0, mirrortest.Records(5, 2)...)
	destination.Write("orders", 1, mirrortest.Records(0, 1)...)
	onMirror("--verify").wait(exitFailed).expectNotes("orders-1: at offset 0").
		expectTable(verifyHead, "dr orders 0 5 0 2 VERIFIED_PREFIX", "dr orders 1 0 - - DIFFERENT")
	if rows := onMirror("--verify", "--json").wait(exitFailed).rows(); len(rows) != 2 || rows[1]["difference"] == nil {
		t.Errorf("--verify --json gave %v", rows)
	}

	host = onMirror("--run")
	mirrortest.Eventually(t, "a FAILED partition", func() error {
		if p := call("--describe", "--failed", "--json").wait(exitDone); len(p.rows()) != 1 {
			return errors.New(p.table())
		}
		return nil
	})
	call("--describe", "--failed").wait(exitDone).expectNotes("orders-1", "foreign write")
	host.stop(os.Interrupt)
}

func TestWatchRepeatsUntilInterrupted(t *testing.T) {
	t.Parallel()
	watch := prepare(t, "--bootstrap-server", address(mirrortest.FakeSite(t)), "--describe", "--watch", "--json")
	watch.Stdout = nil
	stdout, err := watch.StdoutPipe()
	mirrortest.Must(t, "starting", multierr.Append(err, watch.Start()))
	lines := bufio.NewScanner(stdout)
	for range 2 {
		if !lines.Scan() || lines.Text() != "[]" {
			t.Fatalf("got %q, %v", lines.Text(), lines.Err())
		}
	}
	watch.stop(os.Interrupt)
}

// silentBroker accepts connections and never answers.
func silentBroker(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	mirrortest.Must(t, "listening", err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	start(t, "--bootstrap-server", silentBroker(t), "--list", "--timeout", "200ms").wait(exitFailed).expectNotes("200ms")
}

func TestSASL(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser(mechanism, "ann", `a"b\c; ${d}`))
			defer cluster.Close()
			list := func(password string) *process {
				return start(t, "--list", "--timeout", "3s", "--command-config", writeFile(t,
					"bootstrap.servers="+cluster.ListenAddrs()[0], "security.protocol=SASL_PLAINTEXT", "sasl.mechanism="+mechanism,
					`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \`,
					`  username="ann" password="`+password+`";`))
			}
			list(`a\\"b\\\\c; ${d}`).wait(exitDone).expectTable(listHead)
			if refused := list("hunter2").wait(exitFailed); strings.Contains(refused.stderr.String(), "hunter2") {
				t.Errorf("the password shows: %s", &refused.stderr)
			}
		})
	}
}

func TestWrongFlags(t *testing.T) {
	t.Parallel()
	for args, mention := range map[string]string{
		"":                             "exactly one",
		"--list --describe":            "exactly one",
		"--list --nonsense":            "--nonsense",
		"--list extra":                 "extra",
		"--list --watch":               "does not take --watch",
		"--list --timeout 5":           "unit",
		"--list --bootstrap-server=:":  "HOST:PORT",
		"--run --mirror dr":            "needs --mirror-config",
		"--describe --topics (":        "--topics",
		"--describe --topics=":         "empty",
		"--describe --mirror=":         "empty",
		"--describe --mirror a/b":      "mirror name",
		"--list --command-config none": "none",
	} {
		start(t, append([]string{"--bootstrap-server", silentBroker(t)}, strings.Fields(args)...)...).wait(exitUsage).expectTable().expectNotes(mention)
	}
	start(t, "--list").wait(exitUsage).expectNotes("--bootstrap-server")
}

func TestWrongFiles(t *testing.T) {
	t.Parallel()
	const sasl = "security.protocol=SASL_PLAINTEXT\n"
	broker := silentBroker(t)
	for content, mention := range map[string]string{
		"bootstrap.servers=":                         "bootstrap.servers",
		"security.protocol=SASL_TLS":                 "security.protocol",
		"security.protocol=":                         "security.protocol",
		"security.protocol=SSL \\\npassword=hunter2": "security.protocol",
		sasl:                           "sasl.mechanism",
		sasl + "sasl.mechanism=GSSAPI": "sasl.mechanism",
		sasl + "sasl.mechanism=PLAIN\nsasl.jaas.config=hunter2": "sasl.jaas.config",
		"replication.factor=65537":                              "replication.factor",
		"session.timeout.ms=99999999999999999":                  "session.timeout.ms",
		"buffer.memory=1":                                       "buffer.memory",
		"topics.include=*":                                      "topics.include",
		"divergence.policy=skip":                                "divergence.policy",
		"=hunter2":                                              "not a .properties file",
		strings.Repeat("#", maxFileBytes):                       "1 MiB",
	} {
		path := writeFile(t, "bootstrap.servers="+broker, content)
		p := start(t, "--bootstrap-server", broker, "--run", "--mirror", "dr", "--mirror-config", path).wait(exitUsage).expectNotes(path, mention)
		if strings.Contains(p.stderr.String(), "hunter2") {
			t.Errorf("the password shows: %s", &p.stderr)
		}
	}
}

func TestHelpNamesEveryActionAndKey(t *testing.T) {
	text := start(t, "--help").wait(exitDone).stdout.String()
	for _, a := range actions {
		if !strings.Contains(text, "--"+a.name) {
			t.Errorf("--help lacks --%s", a.name)
		}
	}
	for _, key := range properties.MirrorKeys() {
		if !strings.Contains(text, key.Name) {
			t.Errorf("--help lacks %s", key.Name)
		}
	}
}

func TestDescribeTellsOfLostOffsetsAtNoLag(t *testing.T) {
	var stdout, stderr bytes.Buffer
	c := &command{output: output{stdout: &stdout, stderr: &stderr}}
	p := mirror.PartitionStatus{Lost: []mirror.Range{{From: 3, To: 7}}}
	p.Topic, p.State = "orders", mirror.Mirroring
	if err := c.printDescription([]mirror.Status{{Mirror: "dr", Hosts: 1, Partitions: []mirror.PartitionStatus{p}}}); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(stderr.String(), "dr: orders-0: LOST: the source dropped offsets [3-6]") {
		t.Errorf("the notes are %q", &stderr)
	}
}
