package properties

import (
	"math/big"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// FuzzJavaPatterns checks that a list of MirrorMaker's selects what its items select. TestAcceptedPatternsMatchWhatJavaMatches asks Java itself.
func FuzzJavaPatterns(f *testing.F) {
	f.Add(`orders.*, [a-c]{2}\.x`, "ab.x")
	f.Add(`\Q[{\E,[]a],\p{Lu}\x{41}`, "]")
	f.Add(`(a,b)(?i)c,a++`, "aC")
	f.Fuzz(func(t *testing.T, list, name string) {
		expressions, err := javaPatterns(list + ",Kq7secret")
		if err != nil {
			if strings.Contains(err.Error(), "Kq7secret") {
				t.Errorf("the error quotes the filter: %v", err)
			}
			return
		}
		whole, err := pattern.Compile(expressions)
		if err != nil {
			t.Fatalf("%q is accepted: %v", expressions, err)
		}
		// A flag or a quotation reaches into the items after it.
		items, err := pattern.Compile(append(tidy(strings.Split(list, ",")), "Kq7secret"))
		if err == nil && name != "" && !strings.Contains(list, "(?") && !strings.Contains(list, `\Q`) && items.Match(name) != whole.Match(name) {
			t.Errorf("the list selects the name: %t, and its items do not agree", whole.Match(name))
		}
	})
}

// FuzzSplitPatterns checks that splitting loses nothing but commas and spaces, and keeps an escaped comma in its item.
func FuzzSplitPatterns(f *testing.F) {
	f.Add(`a{1,3}, [,]x,\,,,b`)
	f.Fuzz(func(t *testing.T, list string) {
		bare := func(text string) string { return strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), "") }
		items := SplitPatterns(list)
		if slices.Contains(items, "") || bare(strings.Join(items, ",")) != bare(list) {
			t.Errorf("it is split into %q", items)
		}
		quoted := "x" + strings.ReplaceAll(regexp.QuoteMeta(list), ",", `\,`) + "x"
		if got := SplitPatterns(quoted + "," + quoted); !slices.Equal(got, []string{quoted, quoted}) {
			t.Errorf("two of %q are split into %q", quoted, got)
		}
	})
}

// FuzzISOAge holds the age of auto.offset.reset=by_duration against a sum in numbers that cannot overflow.
func FuzzISOAge(f *testing.F) {
	for _, seed := range []string{"p1dt2h3m4.5s", "p9999dt999999h9999999m999999999s", "pt", "p1d"} {
		f.Add(seed)
	}
	field, seconds := regexp.MustCompile(`([\d.]+)([dhms])`), map[string]int64{"d": 86400, "h": 3600, "m": 60, "s": 1}
	f.Fuzz(func(t *testing.T, text string) {
		age, valid := byDuration("by_duration:" + text)
		if !valid {
			return
		}
		gap := big.NewRat(int64(age), 1e9)
		for _, found := range field.FindAllStringSubmatch(text, -1) {
			count, _ := new(big.Rat).SetString(found[1])
			gap.Sub(gap, count.Mul(count, big.NewRat(seconds[found[2]], 1)))
		}
		if gap.Abs(gap).Cmp(big.NewRat(1, 1e6)) > 0 {
			t.Errorf("it is read as %v", age)
		}
	})
}

// FuzzSeeds checks that each accepted address can be dialled, holds no login, and reads the same a second time.
func FuzzSeeds(f *testing.F) {
	f.Add("SASL_SSL://east:9093, [::1]:9092 west", "9092")
	f.Add("ann:secret@east:9092", "")
	f.Fuzz(func(t *testing.T, list, defaultPort string) {
		first, err := parseSeeds(list, defaultPort)
		if err != nil {
			return
		}
		for _, address := range first.addresses {
			if host, _, err := net.SplitHostPort(address); err != nil || host == "" || strings.ContainsAny(address, "@/\"' \n") {
				t.Errorf("the address %q is accepted", address)
			}
		}
		if second, err := parseSeeds(strings.Join(first.addresses, ","), ""); err != nil || !slices.Equal(second.addresses, first.addresses) {
			t.Errorf("%q comes back as %q, %v", first.addresses, second.addresses, err)
		}
	})
}

// FuzzReferences checks that text without a reference stays as it is, and that what replaces a reference is not resolved again.
func FuzzReferences(f *testing.F) {
	const variable, reference = "CLUSTERMIRROR_FUZZ", "${env:CLUSTERMIRROR_FUZZ}"
	f.Setenv(variable, reference)
	f.Add("a${b:c}${", "CLUSTER.*")
	f.Add("${env:a:b}", "OTHER")
	f.Add("", "C)|(D")
	f.Fuzz(func(t *testing.T, text, allowlist string) {
		// Made-up references must not open files, or read other variables.
		if value := text + reference + text; !strings.Contains(text+text, "env") && !strings.Contains(text, "file") && !strings.Contains(text, "directory") {
			if got, err := (document{}).resolve(value); len(value) <= maxFileBytes && (err != nil || got != value) {
				t.Errorf("%q resolves to %q, %v", value, got, err)
			}
		}
		if _, err := (provider{class: envClass, allowedNames: allowlist}).get("", variable); err == nil && allowlist != "" {
			allowed, err := regexp.Compile(allowlist)
			if err != nil {
				t.Fatalf("the allowlist lets the variable through, and is no expression: %v", err)
			}
			if allowed.Longest(); allowed.FindString(variable) != variable {
				t.Error("the allowlist lets a variable through that it does not match")
			}
		}
	})
}
