package properties

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReferences(t *testing.T) {
	t.Setenv("MIRROR_USER", "ann")
	t.Setenv("MIRROR_NESTED", "${env:MIRROR_USER}")
	dir := t.TempDir()
	secrets := write(t, filepath.Join(dir, "secrets"), "password = "+secret+" \r\na\\:b=c")
	write(t, filepath.Join(dir, "token"), "t0ken\n")
	large := write(t, filepath.Join(dir, "large"), strings.Repeat("#", maxFileBytes+1))
	write(t, filepath.Join(dir, "half"), strings.Repeat("x", maxFileBytes/2+1))
	withValue := func(value string) *File {
		const classes = "org.apache.kafka.common.config.provider."
		return parse(t, "key="+value, "config.providers=e, f, vault, classless",
			"config.providers.e.class="+classes+envClass, "config.providers.e.param.allowlist.pattern=MIRROR_U.*",
			"config.providers.f.class="+classes+fileClass, "config.providers.f.param.allowed.paths="+dir,
			"config.providers.vault.class=com.example.Vault")
	}
	for value, want := range map[string]string{
		"<${env:MIRROR_USER}|${e::MIRROR_USER}>": "<ann|ann>",
		"${env:MIRROR_NESTED}":                   "${env:MIRROR_USER}",
		"${file:" + secrets + ":password}":       secret,
		"${f:" + secrets + ":a:b}":               "c",
		"${directory:" + dir + ":token}":         "t0ken",
		"a${b} ${c:d} ${env} ${env:":             "a${b} ${c:d} ${env} ${env:",
	} {
		expectValue(t, withValue(value), "key", want)
	}
	for value, mention := range map[string]string{
		"${env:MIRROR_USER}${env:" + secret + "}":      "number 2 names an environment variable",
		"${env:MIRROR_USER:-default}":                  "no default",
		"${e:MIRROR_NESTED}":                           "allowlist.pattern",
		"${file:" + secret + "}":                       "${file:PATH:KEY}",
		"${file:" + secret + ":a}":                     "cannot be read",
		"${file:" + secrets + ":absent}":               "does not have",
		"${file:" + large + ":a}":                      "1 MiB",
		"${file:" + os.DevNull + ":a}":                 "plain file",
		"${f:" + dir + "/../other:a}":                  "allowed.paths",
		"${directory:" + dir + ":../token}":            "NAME is a file in PATH",
		strings.Repeat("${directory:"+dir+":half}", 2): "1 MiB",
		"${vault:a:b}":                                 "no other is supported",
		"${classless:a}":                               "no other is supported",
	} {
		_, _, err := withValue(value).Lookup("key")
		expectRefusal(t, err, "dr.properties:1: key ", mention)
	}
}

func TestLookupSeesARenewedSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secrets")
	f := parse(t, "key=${file:"+path+":password}")
	for _, password := range []string{"old", "new"} {
		write(t, path, "password="+password)
		expectValue(t, f, "key", password)
	}
}
