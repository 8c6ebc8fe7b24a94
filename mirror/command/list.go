package command

import (
	"context"
	"fmt"
	"strings"

	"github.com/clustermirror/clustermirror/mirror"
)

var listColumns = []string{"MIRROR", "TOPICS", "SOURCE-CLUSTER-ID", "SOURCE-BOOTSTRAP-SERVER"}

type listRow struct {
	Mirror                string   `json:"mirror"`
	Topics                []string `json:"topics"`
	SourceClusterID       string   `json:"sourceClusterId"`
	SourceBootstrapServer string   `json:"sourceBootstrapServer"`
}

func (r listRow) cells() []any {
	return []any{r.Mirror, len(r.Topics), r.SourceClusterID, r.SourceBootstrapServer}
}

func list(ctx context.Context, c *command) error {
	summaries, err := withAdmin(ctx, c, defaultTimeout, func(ctx context.Context, admin *mirror.Admin) ([]mirror.Summary, error) {
		return admin.List(ctx)
	})
	if err != nil {
		return err
	}
	var rows []listRow
	for _, s := range summaries {
		if c.mirror == "" || c.mirror == s.Mirror {
			rows = append(rows, listRow{s.Mirror, orEmpty(s.Topics), s.SourceClusterID, strings.Join(s.SourceBootstrapServers, ",")})
		}
	}
	if c.mirror != "" && len(rows) == 0 {
		return fmt.Errorf("%w %q: looked in %s", mirror.ErrUnknownMirror, c.mirror, c.stores.place())
	}
	if len(rows) == 0 {
		c.noteNoMirrors()
	}
	return printRows(c.output, listColumns, rows)
}
