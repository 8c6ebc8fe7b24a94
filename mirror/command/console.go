package command

import (
	"io"
	"os"
	"strings"
	"sync"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

const (
	eraseDown = "\r\x1b[J"
	cursorUp  = "\x1b[A"
)

// console is an output stream. On a terminal it can pin rows, such as a progress bar, below everything that is written to it.
type console struct {
	writer io.Writer
	// terminal is nil for a file, a pipe, or a terminal that cannot move its cursor.
	terminal *os.File

	mu     sync.Mutex
	pinned []string
}

func newConsole(writer io.Writer) *console {
	c := &console{writer: writer}
	if file, ok := writer.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		c.terminal = file
	}
	return c
}

// room is the terminal's size without the last column and row, since writing there makes a terminal wrap or scroll.
func (c *console) room() (columns, rows int) {
	columns, rows, err := term.GetSize(int(c.terminal.Fd()))
	if err != nil || columns < 2 || rows < 2 {
		columns, rows = 80, 24
	}
	return columns - 1, rows - 1
}

// Write takes whole lines, and puts them above the pinned rows.
func (c *console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.redraw(string(lines), c.pinned); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// pin replaces the pinned rows. The caller escapes them, and makes them fit into [console.room].
func (c *console) pin(rows ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.redraw("", rows)
}

// release leaves the pinned rows on the screen for good.
func (c *console) release() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pinned) == 0 {
		return nil
	}
	return c.redraw(strings.Join(c.pinned, "\n")+"\n", nil)
}

func (c *console) redraw(lines string, pinned []string) error {
	if len(c.pinned) > 0 {
		lines = strings.Repeat(cursorUp, len(c.pinned)-1) + eraseDown + lines
	}
	c.pinned = pinned
	_, err := io.WriteString(c.writer, lines+strings.Join(pinned, "\n"))
	return err
}

// wrap breaks a line into rows of at most so many columns. An empty line gives one empty row.
func wrap(line string, columns int) (rows []string) {
	start, used := 0, 0
	for chars := uniseg.NewGraphemes(line); chars.Next(); used += chars.Width() {
		if at, _ := chars.Positions(); used > 0 && used+chars.Width() > columns {
			rows, start, used = append(rows, line[start:at]), at, 0
		}
	}
	return append(rows, line[start:])
}
