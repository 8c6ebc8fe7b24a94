package ledger

import (
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// Confirmation lets page 0 of a host's report keep its other pages current, so that those without news need not be written again.
// The first release knows nothing of it, and takes such pages for abandoned: it shows their lag as unknown.
type Confirmation struct {
	// Versions has one element for each page from 1 on: the version whose figures still hold, or Absent.
	// A page with any other version, as after a write that landed late, is not confirmed.
	Versions []coordinator.Version `json:"versions"`
	// Every known end on those pages has been read again, at this time for its cluster or later.
	Source      time.Time `json:"source,omitzero"`
	Destination time.Time `json:"destination,omitzero"`
}

// Add confirms a stored page. Latest is the host's present figures, which must differ from the page's only in their times.
func (c *Confirmation) Add(page int, version coordinator.Version, latest []lifecycle.Progress) {
	c.Versions = append(c.Versions, make([]coordinator.Version, max(0, page-len(c.Versions)))...)
	c.Versions[page-1] = version
	lower := func(earliest *time.Time, reading lifecycle.Reading) {
		if reading.Known() && (earliest.IsZero() || reading.At.Before(*earliest)) {
			*earliest = reading.At
		}
	}
	for i := range latest {
		lower(&c.Source, latest[i].Source)
		lower(&c.Destination, latest[i].Destination)
	}
}

// applyTo moves the times of a partition's known ends up to those at which they were confirmed.
func (c Confirmation) applyTo(progress lifecycle.Progress) lifecycle.Progress {
	if progress.Source.Known() && c.Source.After(progress.Source.At) {
		progress.Source.At = c.Source
	}
	if progress.Destination.Known() && c.Destination.After(progress.Destination.At) {
		progress.Destination.At = c.Destination
	}
	return progress
}

// page gives a page of a report, and its host's confirmation of it if there is one. It then counts as written with that confirmation.
func (s Snapshot) page(name string) (Report, Confirmation) {
	row := s.Reports[name]
	host, number, _ := strings.Cut(name, "/")
	first := s.Reports[ReportName(host, 0)].Value
	page, err := strconv.Atoi(number)
	if versions := first.Confirmed.Versions; err != nil || page < 1 || page > len(versions) || versions[page-1] != row.Version {
		return row.Value, Confirmation{}
	}
	row.Value.At, row.Value.Sequence = first.At, first.Sequence
	return row.Value, first.Confirmed
}
