package command

import (
	"fmt"
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestMetricsAndProbes(t *testing.T) {
	t.Parallel()
	destination, stalled := stallable(t, "west", kmsg.Metadata)
	p := pairOf(t, newPair(t).source, destination)
	stalled.Store(true)
	host, log := p.prepare("--run", "--metrics-addr", "127.0.0.1:0"), new(transcript)
	host.Stderr = log
	mirrortest.Must(t, "starting", host.Start())
	bound := awaitMatch(t, log.String, `address=(127\.0\.0\.1:[1-9]\d*)\n`)[1]
	get := func(path string) func() string {
		return func() string {
			response, err := http.Get("http://" + bound + path)
			if err != nil {
				return err.Error()
			}
			defer func() { _ = response.Body.Close() }()
			body, _ := io.ReadAll(response.Body)
			return fmt.Sprintf("%d %s", response.StatusCode, body)
		}
	}
	awaitMatch(t, get("/healthz"), `^200 ok`)
	awaitMatch(t, get("/readyz"), `^503 the host has not reached the destination`)
	stalled.Store(false)
	awaitMatch(t, get("/readyz"), `^200 ok`)
	awaitMatch(t, get("/metrics"), `\nclustermirror_partitions{mirror="dr",state="MIRRORING"} 1\n`)
	awaitMatch(t, get("/"), `^404`)

	other := newPair(t)
	other.fails("--run", "--metrics-addr", bound, "--json").expectJSONError().expectJSONLog().expectNotes("--metrics-addr", "in use")
	other.fails("--list").expectNotes("unknown mirror")
	for _, wrong := range []string{"", "9464", "127.0.0.1", "127.0.0.1:http", "127.0.0.1:65536"} {
		other.start("--run", "--metrics-addr", wrong).wait(exitUsage).expectNotes("HOST:PORT")
	}
	host.stop(syscall.SIGTERM)
	awaitMatch(t, log.String, `msg=stopped`)
}
