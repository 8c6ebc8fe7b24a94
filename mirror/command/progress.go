package command

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/clustermirror/clustermirror/mirror"
)

// pace is how long work must last before it is shown, and how often it is shown from then on.
type pace struct{ first, then time.Duration }

var (
	barPace  = pace{500 * time.Millisecond, 200 * time.Millisecond}
	linePace = pace{2 * time.Second, 10 * time.Second}
)

const barWidth = 20

// stage is how far one step of some work has come. A total of 0 is unknown.
type stage struct {
	label       string
	done, total int64
	// began and doneAtStart are the time and the value of the step's first count, from which the time left is estimated.
	began       time.Time
	doneAtStart int64
}

// left estimates the time left, once the step has made progress and has run for a second.
func (s stage) left(now time.Time) (_ time.Duration, known bool) {
	spent, moved := now.Sub(s.began), s.done-s.doneAtStart
	estimate := float64(spent) * float64(s.total-s.done) / float64(moved)
	if spent < time.Second || moved <= 0 || s.done >= s.total || estimate > float64(1000*time.Hour) {
		return 0, false
	}
	return max(time.Second, time.Duration(estimate).Round(time.Second)), true
}

func (s stage) describe(elapsed time.Duration, now time.Time) string {
	var figures []string
	switch {
	case s.total > 0:
		figures = append(figures, fmt.Sprintf("%d of %d", s.done, s.total))
	case s.done > 0:
		figures = append(figures, fmt.Sprint(s.done))
	}
	if left, known := s.left(now); known {
		figures = append(figures, fmt.Sprintf("about %v left", left))
	} else {
		figures = append(figures, fmt.Sprintf("%v so far", elapsed.Round(time.Second)))
	}
	return s.label + ": " + strings.Join(figures, ", ")
}

// bar draws a bar before the text, or a spinner while the total is unknown. On a narrow terminal the bar shrinks first.
func (s stage) bar(elapsed time.Duration, text string, columns int) string {
	const spinner, percentAndEdges = `|/-\`, 9
	picture := string(spinner[int(elapsed/barPace.then)%len(spinner)])
	if s.total > 0 {
		width := min(barWidth, max(barWidth/4, columns-len(text)-percentAndEdges))
		bar := progressbar.NewOptions64(s.total, progressbar.OptionSetWriter(io.Discard), progressbar.OptionSetWidth(width),
			progressbar.OptionSetTheme(progressbar.ThemeASCII), progressbar.OptionSetPredictTime(false), progressbar.OptionSetRenderBlankState(true))
		_ = bar.Set64(s.done)
		picture = strings.TrimSpace(bar.String())
	}
	return wrap(picture+" "+text, columns)[0]
}

// progress shows long work on stderr: as a bar on a terminal, and else as a line now and then.
// Any goroutine may call it. Call finish before printing to stdout.
type progress struct {
	finish func()
	// shown tells whether the work lasted long enough to be shown. Read it only after finish.
	shown bool

	mu    sync.Mutex
	stage stage
}

func (o output) progress(label string) *progress {
	return o.progressWith(label, func(text string) { o.notef("%s", text) })
}

// progressWith is progress with the caller's way to write a line when stderr is no terminal.
func (o output) progressWith(label string, line func(text string)) *progress {
	p := &progress{stage: stage{label: label}}
	screen, _ := o.stderr.(*console)
	pace, drawn := linePace, screen != nil && screen.terminal != nil && !o.jsonLog
	if drawn {
		pace = barPace
	}
	began, finished := time.Now(), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for wait := pace.first; ; wait = pace.then {
			select {
			case <-finished:
				return
			case <-time.After(wait):
			}
			p.shown = true
			stage, elapsed := p.current(), time.Since(began)
			if text := stage.describe(elapsed, time.Now()); drawn {
				columns, _ := screen.room()
				_ = screen.pin(stage.bar(elapsed, escape(text), columns))
			} else {
				line(text)
			}
		}
	})
	p.finish = sync.OnceFunc(func() {
		close(finished)
		if showing.Wait(); drawn {
			_ = screen.pin()
		}
	})
	return p
}

func (p *progress) current() stage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stage
}

// set updates the current step's count. A total of 0 is unknown.
func (p *progress) set(done, total int64) { p.step(p.current().label, done, total) }

// step is like set, and begins a new step if the label has changed.
func (p *progress) step(label string, done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if done = max(0, done); total > 0 {
		done = min(done, total)
	}
	if s := p.stage; label != s.label || s.total <= 0 || done < s.done {
		p.stage = stage{label: label, began: time.Now(), doneAtStart: done}
	}
	p.stage.done, p.stage.total = done, total
}

// option makes a call of the library report its steps to this bar.
func (p *progress) option() mirror.ActionOption {
	return mirror.OnStep(func(s mirror.Step) { p.step(s.Name, s.Done, s.Total) })
}
