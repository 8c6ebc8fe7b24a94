package credentials

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// unknownLifetime is assumed for a token that says nothing of its expiry.
	unknownLifetime = 5 * time.Minute
	// requestPause keeps many connections from flooding a token server that fails.
	requestPause = time.Second
	// renewalPause keeps logins from waiting on a failing token server while the old token is still good.
	renewalPause = 30 * time.Second
)

type accessToken struct {
	value  string
	expiry time.Time // zero if the server's reply names none
}

// tokenCache shares one token among all connections: an access token, AWS's keys, or a Kerberos ticket.
// The login that finds it due renews it, so there is no goroutine.
type tokenCache[Token any] struct {
	// what names the token in the log.
	what       string
	fetch      func(context.Context) (_ Token, lifetime time.Duration, _ error)
	logger     *slog.Logger
	distrusted atomic.Bool

	lock                     chan struct{} // guards the fields below; a channel, so that a caller can give up when its context ends
	held                     Token
	fetched, renewal, expiry time.Time
	err                      error // of the last fetch
}

func newTokenCache[Token any](what string, fetch func(context.Context) (Token, time.Duration, error), logger *slog.Logger) *tokenCache[Token] {
	return &tokenCache[Token]{what: what, fetch: fetch, logger: logger, lock: make(chan struct{}, 1)}
}

// distrust is called when a broker has rejected the token, so that the next login fetches a new one.
func (c *tokenCache[Token]) distrust() { c.distrusted.Store(true) }

func (c *tokenCache[Token]) token(ctx context.Context) (none Token, _ error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if !time.Now().Before(c.renewal) || c.distrusted.Load() && time.Since(c.fetched) >= requestPause {
		token, lifetime, err := c.fetch(ctx)
		if err != nil && ctx.Err() != nil {
			return none, ctx.Err()
		}
		c.record(token, lifetime, err, time.Now())
	}
	if c.err != nil && !time.Now().Before(c.expiry) {
		return none, c.err
	}
	return c.held, nil
}

func (c *tokenCache[Token]) record(token Token, lifetime time.Duration, err error, now time.Time) {
	c.distrusted.Store(false)
	pause := requestPause
	if err == nil {
		c.held, c.expiry, pause = token, now.Add(lifetime), lifetime/5*4
	} else if left := c.expiry.Sub(now); left > 0 {
		pause = min(renewalPause, max(left/2, requestPause))
		if c.err == nil {
			c.logger.Warn(c.what+" cannot be renewed; keeping it until it expires", "expiry", c.expiry, "error", err)
		}
	}
	c.fetched, c.renewal, c.err = now, now.Add(pause), err
}

// lifetimeOf takes the earlier of the expiries in the server's reply and in the token. One in the past is ignored as clock skew.
func lifetimeOf(token accessToken, now time.Time) time.Duration {
	var lifetime time.Duration
	for _, expiry := range []time.Time{token.expiry, claimedExpiry(token.value)} {
		if left := expiry.Sub(now); left > 0 && (lifetime == 0 || left < lifetime) {
			lifetime = left
		}
	}
	return cmp.Or(lifetime, unknownLifetime)
}

func claimedExpiry(token string) time.Time {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	var claims struct {
		Expiry float64 `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return time.Time{}
	}
	return time.Unix(int64(claims.Expiry), 0)
}
