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

// tokenCache shares one token among all connections. The login that finds it due renews it, so there is no goroutine.
type tokenCache struct {
	fetch      func(context.Context) (accessToken, error)
	logger     *slog.Logger
	distrusted atomic.Bool

	lock             chan struct{} // guards the fields below; a channel, so that a caller can give up when its context ends
	held             accessToken
	fetched, renewal time.Time
	err              error // of the last fetch
}

func newTokenCache(fetch func(context.Context) (accessToken, error), logger *slog.Logger) *tokenCache {
	return &tokenCache{fetch: fetch, logger: logger, lock: make(chan struct{}, 1)}
}

// distrust is called when a broker has rejected the token, so that the next login fetches a new one.
func (c *tokenCache) distrust() { c.distrusted.Store(true) }

func (c *tokenCache) token(ctx context.Context) (string, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if !time.Now().Before(c.renewal) || c.distrusted.Load() && time.Since(c.fetched) >= requestPause {
		token, err := c.fetch(ctx)
		if err != nil && ctx.Err() != nil {
			return "", ctx.Err()
		}
		c.record(token, err, time.Now())
	}
	if c.err != nil && !time.Now().Before(c.held.expiry) {
		return "", c.err
	}
	return c.held.value, nil
}

func (c *tokenCache) record(token accessToken, err error, now time.Time) {
	c.distrusted.Store(false)
	pause := requestPause
	if err == nil {
		lifetime := lifetimeOf(token, now)
		c.held, pause = accessToken{value: token.value, expiry: now.Add(lifetime)}, lifetime/5*4
	} else if left := c.held.expiry.Sub(now); left > 0 {
		pause = min(renewalPause, max(left/2, requestPause))
		if c.err == nil {
			c.logger.Warn("the access token cannot be renewed; keeping it until it expires", "expiry", c.held.expiry, "error", err)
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
