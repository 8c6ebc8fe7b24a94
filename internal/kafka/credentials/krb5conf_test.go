package credentials

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const shippedKrb5Conf = `# To opt out of the system's policy, remove the link.
includedir DIR

[logging]
    default = FILE:/var/log/krb5libs.log

[libdefaults]
    dns_lookup_kdc = false ; not in DNS
    dns_canonicalize_hostname = fallback
    default_realm = EAST.TEST
    default_keytab_name = FILE:/etc/mirror.keytab
    EAST.TEST = {
        default_realm = WRONG
    }

[realms]
EAST.TEST = {
    kdc = kdc1.east.test
    auth_to_local_names = {
        kdc = wrong
    }
    auth_to_local = RULE:[2:$1](.*){1}s/=//
    kdc = tcp/kdc2.east.test:750 # the old one
    kdc = [::1]
    kdc = https://proxy.east.test/KdcProxy
}

[domain_realm]
    .east.test = EAST.TEST
    b9.east.test = WEST.TEST
`

func TestKrb5ConfAsPeopleHaveIt(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "west"), "[realms]\nWEST.TEST =\n{\nkdc = kdc.west.test\n}*\n[domain_realm]\nwest.test = WEST.TEST")
	write(t, filepath.Join(dir, "empty.conf"), "")
	write(t, filepath.Join(dir, "west.rpmsave"), "[libdefaults]\ndefault_realm = WRONG")
	clean, later := strings.Replace(shippedKrb5Conf, "DIR", dir, 1), save(t, "[libdefaults]\ndefault_realm = WRONG")
	want := Realms{
		Default: "EAST.TEST", FindHostsInDNS: true, defaultKeytab: "FILE:/etc/mirror.keytab",
		KDCs:    map[string][]string{"EAST.TEST": {"kdc1.east.test:88", "kdc2.east.test:750", "[::1]:88"}, "WEST.TEST": {"kdc.west.test:88"}},
		Domains: map[string]string{".east.test": "EAST.TEST", "b9.east.test": "WEST.TEST", "west.test": "WEST.TEST"},
	}
	for name, text := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean[strings.Index(clean, "includedir"):], "\n", " \r\n"),
		"tight":        strings.NewReplacer(" = ", "=", "    ", "\t").Replace(clean),
		"letter case":  strings.NewReplacer("[libdefaults]", "[LibDefaults]", "kdc =", "KDC =", "false", "No").Replace(clean),
	} {
		got, err := loadRealms(strings.Join([]string{"/missing", save(t, text), later}, string(os.PathListSeparator)))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for host, realm := range map[string]string{"b1.dc.east.test": "EAST.TEST", "b9.east.test": "WEST.TEST", "b1.west.test": "WEST.TEST", "east.test": "", "b1": ""} {
		if got := want.Of(host); got != realm {
			t.Errorf("%s is in %q, want %q", host, got, realm)
		}
	}
}

func TestKrb5ConfFaults(t *testing.T) {
	path := save(t, "")
	for text, want := range map[string]string{
		"[libdefaults]\n\n" + secret:      path + ":3 is not of the form",
		"[realms]\n}":                     path + ":2 is not of the form",
		"[realms]\nA = {\n[domain_realm]": path + ":3 begins a section before",
		"[realms]\nA = { kdc = a }":       path + ":2 must end after its {",
		"include " + path:                 path + " is included again and again",
		"includedir /missing":             "/missing cannot be used: no such file",
	} {
		if _, err := loadRealms(write(t, path, text)); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
	if _, err := loadRealms("/missing"); err == nil || !strings.Contains(err.Error(), "KRB5_CONFIG names no file") {
		t.Error(err)
	}
}

func FuzzKrb5Conf(f *testing.F) {
	f.Add(strings.Replace(shippedKrb5Conf, "includedir DIR", "", 1), "b1.east.test")
	path := filepath.Join(f.TempDir(), "krb5.conf")
	f.Fuzz(func(t *testing.T, content, host string) {
		// Made-up includes must not open files. In UTF-16 the word has zero bytes between its letters.
		if strings.Contains(strings.ReplaceAll(content, "\x00", ""), "include") {
			return
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		realms, err := loadRealms(path)
		if realms.Of(host); err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
