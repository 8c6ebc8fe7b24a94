package command

import (
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/registrytest"
)

func TestStopTakesTheRegistrysLoginFromTheMirrorsFile(t *testing.T) {
	t.Parallel()
	source, destination := registrytest.New(t), registrytest.New(t)
	source.Register("orders-value", registrytest.Record("Order", "first"))
	destination.Gate(registrytest.Require("Bearer token"))
	keys := []string{"schemas.source.url=" + source.URL, "schemas.destination.url=" + destination.URL, "schemas.destination.bearer.auth.token=token"}
	p := newPair(t, keys...)
	p.host()
	destination.Await("orders-value", "1=1")
	p.done("--stop").expectOutput("NOT SAFE", "schema registry is not writable for orders-value")
	lost := writeFile(t, append(keys, "schemas.source.basic.auth.user.info=${file:/nowhere:login}")...)
	p.done("--stop", "--mirror-config", lost)
	destination.Register("orders-value", registrytest.Record("Order", "second"))
}
