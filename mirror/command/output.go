package command

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
)

// output keeps stdout to one table, report or JSON value, for scripts. Everything else goes to stderr.
type output struct {
	stdout, stderr io.Writer
	json           bool
	// jsonLog makes each line of stderr JSON too, as --run --json does.
	jsonLog bool
	// printed, if not nil, is set once stdout has a JSON value.
	printed *bool
}

// escaping applies [escape] to each write, which must be one line. JSON encoders and log handlers let some control characters through.
type escaping struct{ io.Writer }

func (e escaping) Write(line []byte) (int, error) {
	if _, err := io.WriteString(e.Writer, escape(strings.TrimSuffix(string(line), "\n"))+"\n"); err != nil {
		return 0, err
	}
	return len(line), nil
}

func (o output) logger() *slog.Logger {
	if o.json {
		return slog.New(slog.NewJSONHandler(escaping{o.stderr}, nil))
	}
	return slog.New(slog.NewTextHandler(escaping{o.stderr}, nil))
}

// notef writes one line to stderr.
func (o output) notef(format string, args ...any) {
	if o.jsonLog {
		o.logger().Warn(fmt.Sprintf(format, args...))
		return
	}
	_, _ = fmt.Fprintln(o.stderr, escape(fmt.Sprintf(format, args...)))
}

func (o output) noteLines(lines []string) {
	for _, line := range lines {
		o.notef("%s", line)
	}
}

func (o output) printJSON(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if o.printed != nil {
		*o.printed = true
	}
	_, err = escaping{o.stdout}.Write(encoded)
	return err
}

// printLines writes text for people to stdout.
func (o output) printLines(lines ...string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(o.stdout, escape(line)); err != nil {
			return err
		}
	}
	return nil
}

// orEmpty makes a list print as [], not null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// row is a line of a table, or an element of a JSON array.
type row interface{ cells() []any }

func printRows[R row](o output, columns []string, rows []R) error {
	if o.json {
		return o.printJSON(orEmpty(rows))
	}
	lines := []string{strings.Join(columns, "\t")}
	for _, r := range rows {
		lines = append(lines, strings.Join(mapped(r.cells(), cell), "\t"))
	}
	table := tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

// prose is a cell that keeps its spaces. Only a last column may hold it, since scripts split lines at spaces.
type prose string

// cell formats a value as one word, so that a script can split a line at its spaces.
func cell(value any) string {
	if words, ok := value.(prose); ok && words != "" {
		return escape(string(words))
	}
	text := fmt.Sprint(value)
	if number, optional := value.(*int64); optional {
		if text = ""; number != nil {
			text = strconv.FormatInt(*number, 10)
		}
	}
	if text == "" {
		return "-"
	}
	return strings.ReplaceAll(escape(text), " ", `\u0020`)
}

// ifKnown gives nil, which prints as "-" or null, for an unknown value.
func ifKnown[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

// ifEver gives nil for the zero time.
func ifEver(at time.Time) *time.Time { return ifKnown(at.UTC(), !at.IsZero()) }

// age gives the time since at, rounded. It is never negative, though at may come from another machine's clock.
func age(at time.Time) time.Duration { return rounded(max(0, time.Since(at))) }

func rounded(since time.Duration) time.Duration {
	if since < 10*time.Second {
		return since.Round(100 * time.Millisecond)
	}
	return since.Round(time.Second)
}

// some names the first few of a list.
func some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// escape keeps text that came from a cluster from steering the terminal or forging a line.
// It writes unprintable characters as \uXXXX, so JSON stays valid and keeps its meaning.
func escape(text string) string {
	if !strings.ContainsFunc(text, func(char rune) bool { return char < ' ' || char > '~' }) {
		return text
	}
	var escaped strings.Builder
	for _, char := range text {
		if unicode.IsPrint(char) {
			escaped.WriteRune(char)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}

// mapped gives a result for each item. It is never nil, so that JSON shows [] for none.
func mapped[T, R any](items []T, of func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = of(item)
	}
	return results
}
