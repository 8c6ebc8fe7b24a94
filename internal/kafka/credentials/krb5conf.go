package credentials

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	krb5Variable    = "KRB5_CONFIG"
	defaultKrb5Conf = "/etc/krb5.conf"
	// maxKrb5Files ends a circle of includes.
	maxKrb5Files = 200
)

// Realms is what a client needs of krb5.conf. The reader in gokrb5 is not used: it follows no include, and it
// refuses or panics at lines that distributions ship, such as "dns_canonicalize_hostname = fallback".
type Realms struct {
	Default string
	// KDCs has the addresses, as HOST:PORT, by realm.
	KDCs map[string][]string
	// Domains has a realm for a host, or for a domain that may begin with a dot.
	Domains map[string]string
	// FindKDCsInDNS and FindHostsInDNS are dns_lookup_kdc and dns_canonicalize_hostname.
	FindKDCsInDNS, FindHostsInDNS bool

	defaultKeytab string
}

// Of gives the realm that [domain_realm] has for a host, or "".
func (r Realms) Of(host string) string {
	realm := r.Domains[host]
	for more := true; more && realm == ""; {
		_, host, more = strings.Cut(host, ".")
		realm = cmp.Or(r.Domains["."+host], r.Domains[host])
	}
	return realm
}

// krb5Profile gathers the files' relations. As in MIT's library, the first value of a setting wins.
type krb5Profile struct {
	defaults, domains map[string]string
	kdcs              map[string][]string
	files             int
}

// loadRealms reads the files of a path list, or the usual one if the list is empty. That one may be missing, since DNS can name the KDCs.
func loadRealms(list string) (Realms, error) {
	p := krb5Profile{defaults: make(map[string]string), domains: make(map[string]string), kdcs: make(map[string][]string)}
	for _, path := range filepath.SplitList(cmp.Or(list, defaultKrb5Conf)) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := p.read(path); err != nil {
			return Realms{}, err
		}
	}
	if list != "" && p.files == 0 {
		return Realms{}, errors.New(krb5Variable + " names no file that exists")
	}
	on := func(value string) bool {
		return !slices.Contains([]string{"false", "no", "n", "nil", "off", "0"}, strings.ToLower(value))
	}
	return Realms{
		Default: p.defaults["default_realm"], defaultKeytab: p.defaults["default_keytab_name"], KDCs: p.kdcs, Domains: p.domains,
		FindKDCsInDNS: on(cmp.Or(p.defaults["dns_lookup_kdc"], p.defaults["dns_fallback"])), FindHostsInDNS: on(p.defaults["dns_canonicalize_hostname"]),
	}, nil
}

var (
	krb5Include  = regexp.MustCompile(`^include(dir)?\s+([^=\s].*)$`)
	krb5Section  = regexp.MustCompile(`^\[\s*([^\]\s]+)\s*\]`)
	krb5Comment  = regexp.MustCompile(`(^|\s)[#;].*`)
	krb5LineEnd  = regexp.MustCompile(`\r\n?|\n`)
	includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)
)

func (p *krb5Profile) read(path string) error {
	if p.files++; p.files > maxKrb5Files {
		return fmt.Errorf("%s is included again and again", path)
	}
	content, err := readFile(path)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err != nil && !errors.Is(err, errEmpty) {
		return fmt.Errorf("%s cannot be used: %w", path, withoutPath(err))
	}
	// within has the section, and then each open brace's name. bare is a name whose brace may be on the next line.
	var within []string
	var bare string
	for i, line := range krb5LineEnd.Split(string(content), -1) {
		line = strings.TrimSpace(krb5Comment.ReplaceAllString(line, ""))
		name, value, isRelation := strings.Cut(line, "=")
		name, value = strings.TrimSpace(name), strings.Trim(strings.TrimSpace(value), `"`)
		include, section := krb5Include.FindStringSubmatch(line), krb5Section.FindStringSubmatch(line)
		switch {
		case include != nil:
			if err := p.include(include[2], include[1] != ""); err != nil {
				return err
			}
		case section != nil && len(within) > 1:
			return fmt.Errorf("%s:%d begins a section before the last { is closed", path, i+1)
		case section != nil:
			within = []string{strings.ToLower(section[1])}
		case line == "" || within == nil:
		case line == "{":
			within = append(within, bare)
		case line[0] == '}' && len(within) > 1:
			within = within[:len(within)-1]
		case !isRelation:
			return fmt.Errorf("%s:%d is not of the form NAME = VALUE", path, i+1)
		case value == "{":
			within = append(within, name)
		case value == "":
			bare = name
		case value[0] == '{' && within[0] == "realms":
			return fmt.Errorf("%s:%d must end after its {", path, i+1)
		default:
			p.add(within, strings.ToLower(name), value)
		}
	}
	return nil
}

func (p *krb5Profile) include(path string, directory bool) error {
	if !directory {
		return p.read(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("%s cannot be used: %w", path, withoutPath(err))
	}
	for _, entry := range entries {
		if includedName.MatchString(entry.Name()) && !entry.IsDir() {
			if err := p.read(filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *krb5Profile) add(within []string, name, value string) {
	switch section := within[0]; {
	case section == "libdefaults" && len(within) == 1:
		p.defaults[name] = cmp.Or(p.defaults[name], value)
	case section == "domain_realm" && len(within) == 1:
		p.domains[name] = cmp.Or(p.domains[name], value)
	// An https: URL is a proxy in front of a KDC, which Java cannot use either.
	case section == "realms" && len(within) == 2 && name == "kdc" && !strings.Contains(value, "://"):
		for _, address := range splitList(value) {
			address = strings.TrimPrefix(strings.TrimPrefix(address, "tcp/"), "udp/")
			if _, _, err := net.SplitHostPort(address); err != nil {
				address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
			}
			p.kdcs[within[1]] = append(p.kdcs[within[1]], address)
		}
	}
}
