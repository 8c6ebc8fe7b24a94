package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/clustermirror/clustermirror/mirror"
)

var translateColumns = []string{"TOPIC", "PARTITION", "SOURCE-OFFSET", "DESTINATION-OFFSET", "RESULT"}

type translateRow struct {
	mirror.TopicPartition
	SourceOffset      int64  `json:"sourceOffset"`
	DestinationOffset *int64 `json:"destinationOffset"`
	Result            string `json:"result"`
	ErrorMessage      string `json:"errorMessage"`
}

func (r translateRow) cells() []any {
	return []any{r.Topic, r.Partition, r.SourceOffset, r.DestinationOffset, r.Result}
}

func translate(ctx context.Context, c *command) error {
	if c.datetime != nil {
		return translateTime(ctx, c)
	}
	if (c.partition == nil) != (c.offset == nil) {
		return usagef("--translate takes both --partition and --offset, or neither")
	}
	admin, err := c.newAdmin()
	if err != nil {
		return err
	}
	defer admin.Close()
	rows, err := c.offsetsToTranslate(ctx)
	if err == nil {
		err = c.nameTopic(ctx, admin, rows)
	}
	if err != nil {
		return err
	}
	lookUp := func(ctx context.Context, tp mirror.TopicPartition, offset int64) (mirror.Translation, error) {
		return admin.Translate(ctx, c.mirror, tp, offset)
	}
	if c.mirrorConfig != "" || c.flow != nil {
		m, _, err := c.newMirror()
		if err != nil {
			return err
		}
		lookUp = m.Translate
	}
	var untranslated []note
	for i := range rows {
		if err := c.translateOne(ctx, lookUp, &rows[i]); err != nil {
			return err
		}
		if rows[i].ErrorMessage != "" {
			untranslated = append(untranslated, note{text: rows[i].ErrorMessage})
		}
	}
	c.printNotes(untranslated)
	if err := printRows(c.output, translateColumns, rows); err != nil || len(untranslated) == 0 {
		return err
	}
	return fmt.Errorf("%d of %d offsets could not be translated", len(untranslated), len(rows))
}

type translator func(context.Context, mirror.TopicPartition, int64) (mirror.Translation, error)

// translateOne fills in a row. An error of this offset alone goes into the row, and only one that would fail every row is returned.
func (c *command) translateOne(ctx context.Context, lookUp translator, row *translateRow) error {
	found, err := within(ctx, c, defaultTimeout, func(ctx context.Context) (mirror.Translation, error) {
		return lookUp(ctx, row.TopicPartition, row.SourceOffset)
	})
	row.DestinationOffset = ifKnown(found.Offset, err == nil)
	switch {
	case errors.Is(err, mirror.ErrUnknownTopic) || errors.As(err, new(*mirror.Failure)):
		row.Result, row.ErrorMessage = "UNKNOWN", err.Error()
	case err != nil:
		return err
	case found.Beyond:
		row.Result = "NOT_COPIED"
	case found.Exact:
		row.Result = "EXACT"
	default:
		row.Result = "EARLIER"
	}
	return nil
}

// offsetsToTranslate gives the rows of --offset or of standard input, with only the source's side. A row may lack its topic.
func (c *command) offsetsToTranslate(ctx context.Context) ([]translateRow, error) {
	if c.offset != nil {
		return []translateRow{{TopicPartition: mirror.TopicPartition{Partition: int32(*c.partition)}, SourceOffset: *c.offset}}, nil
	}
	// Standard input is read in a goroutine, because a signal does not interrupt the read.
	var rows []translateRow
	done := make(chan error, 1)
	go func() {
		var err error
		rows, err = readOffsets(c.stdin)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		return slices.DeleteFunc(rows, func(r translateRow) bool { return r.Topic != "" && !c.topics.match(r.Topic) }), err
	}
}

// readOffsets also takes the commas of kafka-consumer-groups.sh --export and the colons of kafka-get-offsets.sh.
func readOffsets(input io.Reader) (rows []translateRow, _ error) {
	lines := bufio.NewScanner(input)
	for number := 1; lines.Scan(); number++ {
		fields := strings.FieldsFunc(lines.Text(), func(char rune) bool { return unicode.IsSpace(char) || char == ',' || char == ':' })
		if len(fields) == 0 {
			continue
		}
		row, ok := parseOffset(fields)
		if !ok {
			return nil, usagef("line %d of standard input is not [TOPIC] PARTITION OFFSET", number)
		}
		rows = append(rows, row)
	}
	if err := lines.Err(); err != nil {
		return nil, usagef("reading standard input: %w", err)
	}
	return rows, nil
}

func parseOffset(fields []string) (row translateRow, ok bool) {
	if len(fields) == 3 {
		row.Topic, fields = fields[0], fields[1:]
	}
	if len(fields) != 2 {
		return row, false
	}
	partition, partitionErr := strconv.ParseUint(fields[0], 10, 31)
	offset, offsetErr := strconv.ParseUint(fields[1], 10, 63)
	row.Partition, row.SourceOffset = int32(partition), int64(offset)
	return row, partitionErr == nil && offsetErr == nil
}

// nameTopic gives the rows that have no topic the one that --topics matches.
func (c *command) nameTopic(ctx context.Context, admin *mirror.Admin, rows []translateRow) error {
	status, err := within(ctx, c, defaultTimeout, func(ctx context.Context) (mirror.Status, error) { return admin.Describe(ctx, c.mirror) })
	if err != nil {
		return err
	}
	names := mapped(status.Topics, func(t mirror.TopicStatus) string { return t.Topic })
	names = slices.DeleteFunc(names, func(name string) bool { return !c.topics.match(name) })
	// --topics a.b means the topic of that name if there is one, although as a pattern it also matches a-b.
	if slices.Contains(names, c.topics.String()) {
		names = []string{c.topics.String()}
	}
	for i := range rows {
		switch {
		case rows[i].Topic != "":
		case len(names) == 0:
			return fmt.Errorf("%w: no topic of mirror %s matches", mirror.ErrUnknownTopic, c.mirror)
		case len(names) > 1:
			return usagef("name one topic with --topics: it could be %s", some(names))
		default:
			rows[i].Topic = names[0]
		}
	}
	return nil
}
