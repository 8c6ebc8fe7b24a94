package credentials

import (
	"errors"
	"testing"
	"unicode/utf8"
)

// jaasPasswords has entries and the password that Kafka reads from each.
var jaasPasswords = map[string]string{
	`M required password="a b;c=d/*e*/";`:                "a b;c=d/*e*/",
	`M REQUIRED password = 'it"s' ;`:                     `it"s`,
	`M optional password="\"\\\n\t\q\101\0\477";`:        "\"\\\n\tqA\x00'7",
	`M required password=12p@ß\w*rd€;`:                   `12p@ß\w*rd€`,
	"/* x */ M // y\n required password=a/b\n; / z":      "a",
	`"M" 'required' "password"=old user=x password="n";`: "n",
	"M required password=\"open\n;":                      "open",
	`M required password="";`:                            "",
	"M required password=a\u00a0b;":                      "a\u00a0b",

	// Kafka refuses the first of these, and finds no password in the second.
	"M\u00a0required\u00a0password=\"a\u00a0b\";": "a\u00a0b",
	"M required user=\"x\"\u00a0password=\"a\";":  "a",
}

var brokenJAAS = []string{
	"", "M", "M required", "M needed password=x;", "M required password=x", "M required password;", "M required password=;",
	"M required password=a=b;", `M required password="a"b";`, `M required password="x;`, "M required password=a/b;", "M required; N required;",
}

func TestParseJAAS(t *testing.T) {
	for text, want := range jaasPasswords {
		entry, err := parseJAAS(text)
		if got, set := entry.options["password"]; err != nil || entry.module != "M" || !set || got != want {
			t.Errorf("%q: got %+v, %v, want %q", text, entry, err, want)
		}
	}
	for _, text := range brokenJAAS {
		if entry, err := parseJAAS(text); err == nil {
			t.Errorf("%q: got %+v", text, entry)
		}
	}
}

func FuzzParseJAAS(f *testing.F) {
	for text := range jaasPasswords {
		f.Add(text)
	}
	for _, text := range brokenJAAS {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Both errors are constants, so neither quotes the text.
		if _, err := parseJAAS(text); err != nil && !errors.Is(err, errJAAS) && !errors.Is(err, errSecondModule) {
			t.Errorf("unexpected error %v", err)
		}
		entry, err := parseJAAS(`M required password="` + quoteJAAS(text) + `" user=x;`)
		if utf8.ValidString(text) && (err != nil || entry.options["password"] != text || len(entry.options) != 2) {
			t.Errorf("as a password, %q comes back as %+v, %v", text, entry, err)
		}
	})
}
