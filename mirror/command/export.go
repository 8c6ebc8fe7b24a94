package command

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
)

var exportColumns = []string{"TOPIC", "PARTITION", "RECORDS"}

type exportRow struct {
	mirror.TopicPartition
	Records int64 `json:"records"`
}

func (r exportRow) cells() []any { return []any{r.Topic, r.Partition, r.Records} }

// exportedRecord is one line of the file. Bytes are in base64. A null key or value is null, and an empty one is "".
type exportedRecord struct {
	Topic     string           `json:"topic"`
	Partition int32            `json:"partition"`
	Offset    int64            `json:"offset"`
	Timestamp int64            `json:"timestamp"`
	Key       []byte           `json:"key"`
	Value     []byte           `json:"value"`
	Headers   []exportedHeader `json:"headers"`
}

type exportedHeader struct {
	Key string `json:"key"`
	// KeyBytes is set for a key that is not UTF-8, which a JSON string cannot hold.
	KeyBytes []byte `json:"keyBytes,omitempty"`
	Value    []byte `json:"value"`
}

func exportedRecordOf(r *kgo.Record) exportedRecord {
	record := exportedRecord{r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, []exportedHeader{}}
	for _, h := range r.Headers {
		header := exportedHeader{Key: h.Key, Value: h.Value}
		if !utf8.ValidString(h.Key) {
			header.KeyBytes = []byte(h.Key)
		}
		record.Headers = append(record.Headers, header)
	}
	return record
}

func exportStranded(ctx context.Context, c *command) error {
	rows, err := withAdmin(ctx, c, 0, func(ctx context.Context, admin *mirror.Admin) (rows []exportRow, err error) {
		bar := c.progress("records exported")
		defer bar.finish()
		err = replaceFile(c.argument, func(file io.Writer) error {
			rows, err = writeRecords(file, admin.Stranded(ctx, c.mirror, c.topics.options()...), bar)
			return err
		})
		return rows, err
	})
	if err != nil {
		return fmt.Errorf("nothing was written to %s: %w", c.argument, err)
	}
	if len(rows) == 0 {
		c.notef("No stranded records are known, so %s is empty. Only a running host finds them, when it compares the two logs.", c.argument)
	}
	return printRows(c.output, exportColumns, rows)
}

func writeRecords(file io.Writer, records iter.Seq2[*kgo.Record, error], bar *progress) (rows []exportRow, _ error) {
	var written int64
	encoder, rowOf := json.NewEncoder(escaping{file}), make(map[mirror.TopicPartition]int)
	for record, err := range records {
		if err == nil {
			err = encoder.Encode(exportedRecordOf(record))
		}
		if err != nil {
			return nil, err
		}
		partition := mirror.TopicPartition{Topic: record.Topic, Partition: record.Partition}
		if _, seen := rowOf[partition]; !seen {
			rowOf[partition], rows = len(rows), append(rows, exportRow{TopicPartition: partition})
		}
		rows[rowOf[partition]].Records++
		written++
		// The total is unknown: stranded offsets may have gaps, and the stranded topic mixes the records of many topics.
		bar.set(written, 0)
	}
	return rows, nil
}

// replaceFile writes a file atomically: on any error, what was at path stays. An earlier export may be the last
// copy of its records, so it is replaced only by an export that has all of its lines.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return usagef("it is not a regular file")
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	buffer := bufio.NewWriter(draft)
	if err = write(buffer); err == nil {
		err = multierr.Append(buffer.Flush(), draft.Sync())
	}
	if err = multierr.Append(err, draft.Close()); err != nil {
		return err
	}
	if err := keepsEveryLine(path, draft.Name()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

type lineDigest = [sha256.Size]byte

func keepsEveryLine(old, draft string) error {
	missing := make(map[lineDigest]bool)
	err := eachLine(old, func(line lineDigest) { missing[line] = true })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = eachLine(draft, func(line lineDigest) { delete(missing, line) })
	}
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("this export lacks %d of the lines that it has: name another file", len(missing))
	}
	return err
}

func eachLine(path string, visit func(lineDigest)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		visit(sha256.Sum256(lines.Bytes()))
	}
	return lines.Err()
}
