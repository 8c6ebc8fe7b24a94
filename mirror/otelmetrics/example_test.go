package otelmetrics_test

import (
	"context"
	"fmt"
	"log"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/clustermirror/clustermirror/mirror/otelmetrics"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

func ExampleRegister() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	host := testkit.Start(t, "dr", east, west)
	host.Sync()

	// A service passes its own provider, or otel.GetMeterProvider().
	reader := sdk.NewManualReader()
	if _, err := otelmetrics.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), host.Mirror); err != nil {
		log.Fatal(err)
	}

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "clustermirror.hosts" {
			fmt.Println(m.Name, m.Data.(metricdata.Gauge[float64]).DataPoints[0].Value)
		}
	}
	// Output: clustermirror.hosts 1
}
