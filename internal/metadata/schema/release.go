package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Release makes subjects writable that a mirror holds, and gives each one's error. Known is the URLs under which the mirror knew the
// registry. A client that is rehearsing only finds out whether the registry answers.
func Release(ctx context.Context, client *Client, known []string, records ledger.Table[ledger.Subject], mirror string, subjects []string) []error {
	// Under another URL the client may have reached another registry, in which there would be nothing to release.
	doubtful := !slices.ContainsFunc(known, func(address string) bool { return slices.Contains(client.URLs, address) })
	return parallel.AtMost(width, subjects, func(subject string) error {
		if doubtful {
			err := client.do(ctx, http.MethodGet, subjectPath(subject)+"/versions", nil, nil, sr.ShowDeleted)
			if errors.Is(err, errNotFound) {
				return fmt.Errorf("the registry at %s does not have it, and the mirror wrote to the one at %v", client.URLs[0], known)
			} else if err != nil {
				return err
			}
		}
		return release(ctx, client, records, mirror, subject, func() error { return nil })
	})
}

// release takes a subject out of IMPORT mode, and only then records that.
func release(ctx context.Context, client *Client, records ledger.Table[ledger.Subject], mirror, subject string, mayWrite func() error) error {
	mode, err := client.mode(ctx, subject)
	if readOnly(mode) {
		return fmt.Errorf("an operator has put it in %.40s mode: remove that mode", mode)
	}
	if err != nil || client.Rehearsing {
		return err
	}
	// If the removal fails, as on a registry that does not offer it, the mode is replaced below.
	_ = client.change(ctx, mayWrite, http.MethodDelete, settingPath("mode", subject), nil, nil)
	if mode, err = client.mode(ctx, subject, sr.DefaultToGlobal); err == nil && mode != readWriteMode {
		err = client.setMode(ctx, subject, readWriteMode, mayWrite)
	}
	if err != nil {
		return err
	}
	_, err = records.Update(ctx, ledger.EntityName(subject), func(row *ledger.Row[ledger.Subject]) error {
		held := row.Value.Held && row.Value.Mirror == mirror
		row.Value.Held = false
		return cmp.Or(ledger.StoreIf(held), mayWrite())
	})
	return err
}

// ClosingMode gives the mode of the whole registry if that keeps applications from adding subjects, and otherwise "".
func (c *Client) ClosingMode(ctx context.Context) (string, error) {
	mode, err := c.mode(ctx, "")
	if mode == readWriteMode {
		return "", err
	}
	return mode, err
}
