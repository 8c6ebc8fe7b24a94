package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
)

// These requests go through sr.Client.Do with this package's types. Package sr's own refuse a whole listing for one
// type of schema or one mode that they do not know, and drop the parts of a rule set that they do not know.

// The modes that a mirror sets.
const importMode, readWriteMode = "IMPORT", "READWRITE"

// Catalog lists all that the registry has, in every context, with the versions that are soft-deleted.
func (c *Client) Catalog(ctx context.Context) (Catalog, error) {
	var contexts []string
	if err := c.do(ctx, http.MethodGet, "/contexts", nil, &contexts); err != nil && !errors.Is(err, errNotFound) {
		return nil, err
	}
	prefixes := []string{""}
	for _, name := range contexts {
		if name != "." {
			prefixes = append(prefixes, ":"+name+":")
		}
	}
	catalog := make(Catalog)
	// A listing does not say which versions are deleted. The live ones come second, so that one which is registered in between counts as live.
	for _, deleted := range []bool{true, false} {
		var params []sr.Param
		if deleted {
			params = append(params, sr.ShowDeleted)
		}
		versions, err := c.listByPage(ctx, prefixes, params)
		if errors.Is(err, errNotFound) {
			versions, err = c.listBySubject(ctx, params)
		}
		if err != nil {
			return nil, fmt.Errorf("listing schemas: %w", err)
		}
		for _, version := range versions {
			version.Deleted = deleted
			catalog.add(version)
		}
	}
	return catalog, nil
}

// listByPage goes on until a page has nothing new, since a registry has a limit of its own on a page, or else ignores the offset.
func (c *Client) listByPage(ctx context.Context, prefixes []string, params []sr.Param) (versions []Version, _ error) {
	seen := make(map[Place]bool)
	for _, prefix := range prefixes {
		for offset, before := 0, -1; len(versions) > before; {
			var page []Version
			if err := c.do(sr.WithParams(ctx, params...), http.MethodGet, "/schemas", nil, &page, sr.SubjectPrefix(prefix), sr.Offset(offset)); err != nil {
				return nil, err
			}
			offset, before = offset+len(page), len(versions)
			for _, version := range page {
				if !seen[version.Place] {
					seen[version.Place], versions = true, append(versions, version)
				}
			}
		}
	}
	return versions, nil
}

// listBySubject is for a registry that cannot list its schemas all at once.
func (c *Client) listBySubject(ctx context.Context, params []sr.Param) (versions []Version, err error) {
	var subjects []string
	if err := c.do(ctx, http.MethodGet, "/subjects", nil, &subjects, params...); err != nil {
		return nil, err
	}
	type listing struct {
		versions []Version
		err      error
	}
	for _, listed := range parallel.AtMost(width, subjects, func(subject string) (listed listing) {
		var numbers []int
		if err := c.do(ctx, http.MethodGet, subjectPath(subject)+"/versions", nil, &numbers, params...); !errors.Is(err, errNotFound) {
			listed.err = err
		}
		for _, number := range numbers {
			version, exists, err := c.version(ctx, Place{subject, number}, params...)
			if listed.err = cmp.Or(listed.err, err); exists {
				listed.versions = append(listed.versions, version)
			}
		}
		return listed
	}) {
		versions, err = append(versions, listed.versions...), multierr.Append(err, listed.err)
	}
	return versions, err
}

func subjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

func versionPath(place Place) string {
	return subjectPath(place.Subject) + "/versions/" + strconv.Itoa(place.Version)
}

// settingPath is the path of a subject's "mode" or "config", or with no subject that of the whole registry's.
func settingPath(setting, subject string) string {
	if subject == "" {
		return "/" + setting
	}
	return "/" + setting + "/" + url.PathEscape(subject)
}

func (c *Client) version(ctx context.Context, place Place, params ...sr.Param) (version Version, exists bool, err error) {
	if err = c.do(ctx, http.MethodGet, versionPath(place), nil, &version, params...); errors.Is(err, errNotFound) {
		return version, false, nil
	}
	return version, err == nil && inContextOf(place.Subject, version), err
}

// inContextOf reports whether an answer is about the subject that was asked for. If the default
// context lacks a subject's version, a registry answers with that of the same name in any other.
func inContextOf(subject string, answer Version) bool {
	asked, _ := splitContext(subject)
	given, _ := splitContext(answer.Subject)
	return asked != "" || given == ""
}

// takesFor reports whether the registry takes a schema for one that it has, although it spells that one differently.
func (c *Client) takesFor(ctx context.Context, content Content, has Version) (bool, error) {
	var found Version
	err := c.do(ctx, http.MethodPost, subjectPath(has.Subject), content, &found, sr.ShowDeleted)
	if errors.Is(err, errNotFound) {
		return false, nil
	}
	return err == nil && found.ID == has.ID && inContextOf(has.Subject, found), err
}

func (c *Client) register(ctx context.Context, version Version, mayWrite func() error) error {
	given := struct {
		ID int `json:"id"`
	}{version.ID}
	body := struct {
		Content
		ID      int `json:"id"`
		Version int `json:"version"`
	}{version.Content, version.ID, version.Version}
	err := c.change(ctx, mayWrite, http.MethodPost, subjectPath(version.Subject)+"/versions", body, &given)
	if err == nil && given.ID != version.ID {
		err = fmt.Errorf("the destination's registry has given it ID %d in place of %d: use one that imports IDs", given.ID, version.ID)
	}
	return err
}

type modeBody struct {
	Mode string `json:"mode"`
}

// mode gives the mode that is set for a subject, or "" if none is.
func (c *Client) mode(ctx context.Context, subject string, params ...sr.Param) (string, error) {
	var reply modeBody
	err := c.do(ctx, http.MethodGet, settingPath("mode", subject), nil, &reply, params...)
	if errors.Is(err, errNotFound) {
		return "", nil
	}
	return reply.Mode, err
}

// setMode always uses force. Without it, a change to IMPORT fails if the subject has live versions, and destroys its soft-deleted ones.
func (c *Client) setMode(ctx context.Context, subject, mode string, mayWrite func() error) error {
	return c.change(ctx, mayWrite, http.MethodPut, settingPath("mode", subject), modeBody{mode}, nil, sr.Force)
}

// compatibility gives the level that is set for a subject, or "" if none is.
func (c *Client) compatibility(ctx context.Context, subject string) (string, error) {
	var reply struct {
		Level string `json:"compatibilityLevel"`
	}
	err := c.do(ctx, http.MethodGet, settingPath("config", subject), nil, &reply)
	if errors.Is(err, errNotFound) {
		return "", nil
	}
	return reply.Level, err
}

// setCompatibility removes the subject's level if the new one is "".
func (c *Client) setCompatibility(ctx context.Context, subject, level string, mayWrite func() error) error {
	if level == "" {
		return c.change(ctx, mayWrite, http.MethodDelete, settingPath("config", subject), nil, nil)
	}
	return c.change(ctx, mayWrite, http.MethodPut, settingPath("config", subject), map[string]string{"compatibility": level}, nil)
}
