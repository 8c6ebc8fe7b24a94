package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

const (
	watchInterval = time.Second
	// staleAfter is how long a read may take before the previous figures are taken off the screen.
	staleAfter = 2 * time.Second
)

// watcher is one run of --describe --watch.
type watcher struct {
	*command
	// screen is nil if stdout is no terminal or gets JSON. Each refresh is then printed below the last.
	screen   *console
	answered time.Time
}

// keepDescribing keeps trying through an outage. It gives up if the very first read fails, which suggests a wrong address or name.
func (c *command) keepDescribing(ctx context.Context, read func() ([]mirror.Status, error)) error {
	w := watcher{command: c}
	if screen := newConsole(c.stdout); screen.terminal != nil && !c.json {
		w.screen = screen
		defer func() { _ = screen.release() }()
	}
	for {
		statuses, err := w.await(read)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			w.answered = time.Now()
			err = w.show(statuses)
		case !w.answered.IsZero():
			err = w.withdraw(err.Error())
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
	}
}

// await waits for a read, and withdraws the last figures if it is slow, since Kafka clients retry for long before they fail.
func (w *watcher) await(read func() ([]mirror.Status, error)) (statuses []mirror.Status, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		statuses, err = read()
	}()
	select {
	case <-done:
	case <-time.After(staleAfter):
		if !w.answered.IsZero() {
			// The error can be dropped, because a broken stdout fails the next write too.
			_ = w.withdraw("the destination has not answered yet")
		}
		<-done
	}
	return statuses, err
}

func (w *watcher) withdraw(cause string) error {
	message := fmt.Sprintf("NO FIGURES since %s, still trying: %s", w.answered.UTC().Format(time.RFC3339), cause)
	if w.screen != nil {
		return w.draw(escape(message), "", "")
	}
	if w.notef("%s", message); w.json {
		return w.printJSON(w.heading(errors.New(message)))
	}
	return nil
}

func (w *watcher) show(statuses []mirror.Status) error {
	if w.screen == nil {
		return w.printDescription(statuses)
	}
	var table, notes strings.Builder
	offscreen := *w.command
	offscreen.output = output{stdout: &table, stderr: &notes}
	if err := offscreen.printDescription(statuses); err != nil {
		return err
	}
	title := fmt.Sprintf("As of %s: %s", w.answered.UTC().Format(time.RFC3339), countStates(w.describeRows(statuses)))
	return w.draw(escape(title), table.String(), notes.String())
}

// countStates counts all rows by state for the title, including those that the screen has no room for.
func countStates(rows []describeRow) string {
	if len(rows) == 0 {
		return "no partitions"
	}
	counts := make(map[mirror.State]int)
	for _, r := range rows {
		counts[r.State]++
	}
	words := mapped(slices.Sorted(maps.Keys(counts)), func(state mirror.State) string { return fmt.Sprintf("%d %s", counts[state], state) })
	return strings.Join(words, ", ")
}

func (w *watcher) draw(title, table, notes string) error {
	columns, rows := w.screen.room()
	return w.screen.pin(frame(title, table, notes, columns, rows)...)
}

// frame cuts the table and the notes to fit the screen, since rows that scroll away cannot be redrawn. Notes may take a third of it.
func frame(title, table, notes string, columns, height int) []string {
	rowsOf := func(text string) (rows []string) {
		for line := range strings.Lines(text) {
			rows = append(rows, wrap(strings.TrimSuffix(line, "\n"), columns)...)
		}
		return rows
	}
	cut := func(rows []string, most int) []string {
		if len(rows) <= most || most == 0 {
			return rows[:min(most, len(rows))]
		}
		more := fmt.Sprintf("... %d more lines: narrow with --topics or --failed", len(rows)-most+1)
		return append(rows[:most-1], wrap(more, columns)[0])
	}
	top, body := rowsOf(title+"\n"+table), rowsOf(notes)
	body = cut(body, max(height/3, height-len(top)))
	return append(cut(top, height-len(body)), body...)
}
