// Package schema copies schemas, with their IDs and versions, between Confluent-compatible registries.
//
// A registry takes a given ID only for a subject in IMPORT mode, in which it takes nothing from applications. So a mirror holds each subject
// that it imports into, and a stop releases it. plan.go decides, importer.go does one round, and release.go is the stop's part.
package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

const (
	// maxBytes bounds all that one Client reads, since package sr reads any reply whole.
	maxBytes = 512 << 20
	// silenceLimit is how many requests in a row may get no answer before a Client gives up, and fails the rest at once.
	silenceLimit = 3
	// width is how many requests are sent at once. A registry that finds them too many is asked again after throttledPause.
	width          = 8
	throttledPause = time.Second
	throttledTries = 5
)

// Client makes the requests of one round, or of one stop, to one registry.
type Client struct {
	// URLs have no user and no password.
	URLs []string
	// Rehearsing makes the client skip each request that would change the registry.
	Rehearsing bool

	side     cluster.Side
	api      *sr.Client
	inner    *http.Client
	silences atomic.Int32
}

var errBadURL = errors.New("needs one or more http: or https: URLs, each with a host and no query")

// Dial checks the options, and contacts nobody. Its errors quote no URL, which may hold a password. Close the client when done.
func Dial(side cluster.Side, options []sr.ClientOpt) (*Client, error) {
	if slices.Contains(options, nil) {
		return nil, errors.New("has an option that is nil")
	}
	// The first option takes the place of package sr's default, which is a registry on this machine.
	own := &http.Client{Timeout: cluster.Timeout}
	given, err := sr.NewClient(slices.Concat([]sr.ClientOpt{sr.URLs("?"), sr.HTTPClient(own)}, options)...)
	if err != nil {
		return nil, fmt.Errorf("has bad options: %w", err)
	}
	c, options := &Client{side: side}, slices.Clone(options)
	addresses, _ := given.OptValue(sr.URLs).([]string)
	for _, address := range addresses {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Hostname() == "" || parsed.RawQuery != "" || parsed.Fragment != "" || hidesPassword(parsed) {
			return nil, errBadURL
		}
		if password, _ := parsed.User.Password(); parsed.User != nil {
			options = slices.Insert(options, 0, sr.BasicAuth(parsed.User.Username(), password))
		}
		parsed.User = nil
		c.URLs = append(c.URLs, parsed.String())
	}
	configured, _ := given.OptValue(sr.HTTPClient).(*http.Client)
	if c.inner = new(*configured); c.inner.Transport == nil {
		c.inner.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: width}
	}
	bounded := *c.inner
	bounded.Transport = &boundedTransport{next: c.inner.Transport}
	// A redirect would take the login to a place that the options do not name.
	bounded.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.api, err = sr.NewClient(append(options, sr.URLs(c.URLs...), sr.DialTLSConfig(nil), sr.HTTPClient(&bounded))...)
	return c, err
}

// hidesPassword finds a URL such as https://user:12/34@host, whose password has a slash and so parses as a port and a path.
func hidesPassword(address *url.URL) bool { return slices.Contains([]byte(address.Path), '@') }

// Close ends the client's connections.
func (c *Client) Close() { c.inner.CloseIdleConnections() }

// boundedTransport fails once its replies have had maxBytes in all.
type boundedTransport struct {
	next http.RoundTripper
	read atomic.Int64
}

func (t *boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = boundedBody{response.Body, &t.read}
	}
	return response, err
}

type boundedBody struct {
	io.ReadCloser
	read *atomic.Int64
}

func (b boundedBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if b.read.Add(int64(n)) > maxBytes {
		return n, fmt.Errorf("the registry has sent more than %d MiB", maxBytes>>20)
	}
	return n, err
}

var errNotFound = errors.New("it has no such resource")

// do sends one request. An answer of 404 gives errNotFound.
func (c *Client) do(ctx context.Context, method, path string, body, into any, params ...sr.Param) error {
	if c.silences.Load() >= silenceLimit {
		return fmt.Errorf("the %s's registry does not answer", c.side)
	}
	for try := 1; ; try++ {
		attempt, cancel := context.WithTimeout(sr.WithParams(ctx, params...), cluster.Timeout)
		err := c.api.Do(attempt, method, path, body, into)
		cancel()
		answer, answered := errors.AsType[*sr.ResponseError](err)
		switch {
		case err == nil:
			c.silences.Store(0)
			return nil
		case !answered:
			c.silences.Add(1)
			return fmt.Errorf("the %s's registry does not answer as one should, so check schemas.%[1]s.url: %w", c.side, err)
		case answer.StatusCode != http.StatusTooManyRequests || try == throttledTries || !retry.Wait(ctx, throttledPause, nil):
			c.silences.Store(0)
			return c.explain(answer)
		}
	}
}

// explain quotes only a registry's own message. Any other body is a proxy's, which may repeat the request's headers.
func (c *Client) explain(answer *sr.ResponseError) error {
	switch status := answer.StatusCode; {
	case status == http.StatusNotFound:
		return fmt.Errorf("the %s's registry answers HTTP 404: %w", c.side, errNotFound)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("the %s's registry wants another login (HTTP 401): set schemas.%[1]s.basic.auth.user.info or the keys for a bearer token", c.side)
	case status == http.StatusForbidden:
		return fmt.Errorf("the %s's registry does not allow this login to %s %s (HTTP 403): grant that", c.side, answer.Method, answer.URL)
	case answer.ErrorCode != 0:
		return fmt.Errorf("the %s's registry answers with error %d (%.300s)", c.side, answer.ErrorCode, answer.Message)
	default:
		return fmt.Errorf("the %s's registry answers HTTP %d to %s %s", c.side, status, answer.Method, answer.URL)
	}
}

// change sends a request that changes the registry, if mayWrite allows it.
func (c *Client) change(ctx context.Context, mayWrite func() error, method, path string, body, into any, params ...sr.Param) error {
	if err := mayWrite(); err != nil || c.Rehearsing {
		return err
	}
	return c.do(ctx, method, path, body, into, params...)
}
