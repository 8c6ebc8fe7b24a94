package command

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// storeURL is the value of --store or --source-store. It may hold a password, so messages use only its String.
type storeURL string

// topicStore names the default topic on the cluster in question.
const topicStore storeURL = "topic"

// urlForm has a URL's scheme, login, and hosts with path. It leaves out one whose password has a bare / ? or #, since drivers
// would take a part of that password for a host or a path, and print it.
var urlForm = regexp.MustCompile(`^([a-zA-Z][\w+.-]*)://(?:([^/?#]*)@)?([^?#@]*)(?:\?[^#]*)?$`)

// plainPlace is hosts and a path in which no password can be hiding.
var plainPlace = regexp.MustCompile(`^((\[[0-9a-fA-F:.]+\]|[\w.-]*)(:\d+)?,?)*(/[\w./-]*)?$`)

// scheme is empty if the URL is malformed.
func (u storeURL) scheme() string {
	parts := urlForm.FindStringSubmatch(string(u))
	// An @ among the parameters may be the end of a password that has a bare question mark.
	if _, parameters, _ := strings.Cut(string(u), "?"); parts == nil || strings.Contains(parameters, "@") {
		return ""
	}
	return strings.ToLower(parts[1])
}

// String leaves out the login and the parameters.
func (u storeURL) String() string {
	if u.scheme() == "" {
		return "a malformed URL"
	}
	if place := urlForm.FindStringSubmatch(string(u))[3]; plainPlace.MatchString(place) {
		return u.scheme() + "://" + place
	}
	return u.scheme() + "://..."
}

// hide takes the URL and its passwords out of a driver's error.
func (u storeURL) hide(err error) error {
	var secrets []string
	if parts := urlForm.FindStringSubmatch(string(u)); parts != nil {
		_, password, _ := strings.Cut(parts[2], ":")
		secrets = append(secrets, password)
	}
	for _, parameter := range regexp.MustCompile(`(?i)(?:password|secret|token)=([^&;]+)`).FindAllStringSubmatch(string(u), -1) {
		secrets = append(secrets, parameter[1])
	}
	pairs := []string{string(u), u.String()}
	for _, secret := range secrets {
		decoded, _ := url.PathUnescape(secret)
		for _, spelling := range []string{secret, decoded} {
			if spelling != "" {
				pairs = append(pairs, spelling, "xxxxx")
			}
		}
	}
	return errors.New(strings.NewReplacer(pairs...).Replace(err.Error()))
}
