package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// unnamedMirror is the name that --check uses without --mirror. The hosts' group is named after the mirror, so the ACLs may not cover it.
const unnamedMirror = "unnamed"

var checkColumns = []string{"TOPIC", "PARTITIONS", "PLAN", "READ-ONLY", "FILLER", "MARKERS", "DISK", "TIME", "STRANDED", "RESULT"}

type jsonCheck struct {
	Mirror       string            `json:"mirror"`
	OK           bool              `json:"ok"`
	Source       *jsonCluster      `json:"source"`
	Destination  *jsonCluster      `json:"destination"`
	Findings     []jsonFinding     `json:"findings"`
	Topics       []checkRow        `json:"topics"`
	Choices      []jsonChoice      `json:"choices"`
	Applications []jsonApplication `json:"applications"`
	AtomicLines  []string          `json:"atomicLines"`
}

type jsonApplication struct {
	Group  string   `json:"group"`
	Topics []string `json:"topics"`
	InSet  bool     `json:"inSet"`
}

type jsonChoice struct {
	Line       string   `json:"line"`
	Topics     []string `json:"topics"`
	TimeMillis int64    `json:"timeMs"`
	DiskBytes  int64    `json:"diskBytes"`
	KeptBytes  int64    `json:"keptBytes"`
	GivesUp    string   `json:"givesUp"`
}

// lines are ready for the file, in which all but the last are comments.
func (c jsonChoice) lines() []string {
	return []string{
		"", fmt.Sprintf("# Beyond the records themselves, this takes %s and up to %s of disk, of which %s stay.", seconds(c.TimeMillis), megabytes(c.DiskBytes), megabytes(c.KeptBytes)),
		"# Gives up " + c.GivesUp + ".", c.Line,
	}
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1fMB", float64(bytes)/1e6) }

func seconds(millis int64) string { return (time.Duration(millis+999) / 1000 * time.Second).String() }

type jsonCluster struct {
	ID      string `json:"clusterId"`
	Brokers int    `json:"brokers"`
	Version string `json:"version"`
}

type jsonFinding struct {
	Aspect  mirror.Aspect `json:"aspect"`
	Problem bool          `json:"problem"`
	Message string        `json:"message"`
	Right   *jsonRight    `json:"right,omitempty"`
}

type jsonRight struct {
	Cluster    string   `json:"cluster"`
	Resource   string   `json:"resource"`
	Name       string   `json:"name"`
	Operations []string `json:"operations"`
}

type checkRow struct {
	Topic       string            `json:"topic"`
	SourceTopic string            `json:"sourceTopic"`
	OK          bool              `json:"ok"`
	Partitions  int32             `json:"partitions"`
	Plan        mirror.Plan       `json:"plan"`
	Translated  bool              `json:"translated"`
	ReadOnly    mirror.Protection `json:"readOnly"`
	Filler      *int64            `json:"filler"`
	Markers     *int64            `json:"markers"`
	DiskBytes   *int64            `json:"diskBytes"`
	TimeMillis  *int64            `json:"timeMs"`
	Stranded    []jsonStranded    `json:"stranded"`
	Findings    []jsonFinding     `json:"findings"`
	Tombstones  *int64            `json:"tombstones"`
	KeptBytes   *int64            `json:"keptBytes"`
}

type jsonStranded struct {
	Partition int32 `json:"partition"`
	mirror.Range
}

func (r checkRow) cells() []any {
	var disk, duration string
	var stranded *int64
	if r.DiskBytes != nil {
		disk, duration = megabytes(*r.DiskBytes), seconds(*r.TimeMillis)
		stranded = new(int64)
		for _, s := range r.Stranded {
			*stranded += s.Len()
		}
	}
	return []any{r.Topic, r.Partitions, r.Plan, r.ReadOnly, r.Filler, r.Markers, disk, duration, stranded, map[bool]string{true: "OK", false: "PROBLEM"}[r.OK]}
}

func jsonFindings(findings []mirror.Finding) []jsonFinding {
	return mapped(findings, func(f mirror.Finding) jsonFinding {
		return jsonFinding{f.Aspect, f.Problem, f.Message, (*jsonRight)(f.Right)}
	})
}

func jsonClusterOf(c mirror.ClusterCheck) *jsonCluster { return ifKnown(jsonCluster(c), c.ID != "") }

func (c *jsonCluster) String() string {
	if c == nil {
		return "-"
	}
	return fmt.Sprintf("cluster %s, Kafka %s, live brokers: %d", c.ID, cmp.Or(c.Version, "-"), c.Brokers)
}

func jsonCheckOf(name string, p mirror.Preflight) jsonCheck {
	result := jsonCheck{
		Mirror: name, OK: p.OK(), Source: jsonClusterOf(p.Source), Destination: jsonClusterOf(p.Destination),
		Findings: jsonFindings(p.Findings), Topics: []checkRow{},
		Applications: mapped(p.Applications, func(a mirror.Application) jsonApplication { return jsonApplication(a) }), AtomicLines: orEmpty(p.AtomicLines),
		Choices: mapped(p.Choices, func(c mirror.Choice) jsonChoice {
			return jsonChoice{c.Line, c.Topics, c.Cost.Time.Milliseconds(), c.Cost.Bytes, c.Cost.Kept, c.GivesUp}
		}),
	}
	for _, t := range p.Topics {
		row := checkRow{
			Topic: t.Topic, SourceTopic: t.SourceTopic, OK: t.OK(), Partitions: t.Partitions, Plan: t.Plan, Translated: t.Translated, ReadOnly: t.ReadOnly,
			Stranded: []jsonStranded{}, Findings: jsonFindings(t.Findings),
		}
		if cost := t.Cost; cost != nil {
			row.Filler, row.Markers, row.DiskBytes, row.TimeMillis = &cost.Filler, &cost.Markers, &cost.Bytes, new(cost.Time.Milliseconds())
			row.Tombstones, row.KeptBytes = &cost.Tombstones, &cost.Kept
		}
		for _, partition := range slices.Sorted(maps.Keys(t.Stranded)) {
			row.Stranded = append(row.Stranded, jsonStranded{partition, t.Stranded[partition]})
		}
		result.Topics = append(result.Topics, row)
	}
	return result
}

func check(ctx context.Context, c *command) error {
	named := c.mirror != ""
	c.mirror = cmp.Or(c.mirror, unnamedMirror)
	m, _, err := c.newMirror()
	if err != nil {
		return err
	}
	if !named {
		c.notef("Without --mirror, this checks a new mirror named %q.", unnamedMirror)
	}
	progress := c.progress("checking")
	preflight, err := within(ctx, c, 0, func(ctx context.Context) (mirror.Preflight, error) {
		return m.Check(ctx, c.topics.options()...)
	})
	if progress.finish(); err != nil {
		return err
	}
	if err := c.printCheck(jsonCheckOf(m.Name(), preflight)); err != nil || preflight.OK() {
		return err
	}
	return errors.New("the check has found problems: each PROBLEM line says what to do")
}

func (c *command) printCheck(result jsonCheck) error {
	if c.json {
		return c.printJSON(result)
	}
	err := c.printLines("SOURCE       "+result.Source.String(), "DESTINATION  "+result.Destination.String())
	if err == nil && len(result.Topics) > 0 {
		err = printRows(c.output, checkColumns, result.Topics)
	}
	var lines []string
	for _, choice := range result.Choices {
		lines = append(lines, choice.lines()...)
	}
	if len(lines) > 0 {
		lines = slices.Concat([]string{"", "# To copy the costly topics another way, put one of these lines in the mirror's file."}, lines, []string{""})
	}
	if len(result.AtomicLines) > 0 {
		lines = append(lines, "", "# To fail the Streams applications over whole, put these lines in the mirror's file. Add any topic that they seldom write.")
		for _, a := range result.Applications {
			lines = append(lines, fmt.Sprintf("# %s uses %s.", a.Group, strings.Join(a.Topics, ", ")))
		}
		lines = slices.Concat(lines, result.AtomicLines, []string{""})
	}
	return cmp.Or(err, c.printLines(append(lines, findingLines(result)...)...))
}

// findingLines puts problems last, where they stay on the screen, and says once what holds for many topics.
func findingLines(result jsonCheck) []string {
	var warnings, problems []note
	for _, row := range append([]checkRow{{Findings: result.Findings}}, result.Topics...) {
		for _, f := range row.Findings {
			list, severity := &warnings, "WARNING"
			if f.Problem {
				list, severity = &problems, "PROBLEM"
			}
			*list = append(*list, note{lead: fmt.Sprintf("%s  %s: ", severity, f.Aspect), subject: row.Topic, topic: row.Topic, text: f.Message})
		}
	}
	return fold(append(warnings, problems...))
}
