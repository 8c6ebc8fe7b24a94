package properties

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

func TestJavaPatternsThatRE2LacksOrReadsOtherwise(t *testing.T) {
	for _, list := range strings.Fields(`(?!a).* (?<=a)b a++ a{2}+ (?>a) (a)\1 \12 \0141 \v \h \p{Alpha} \p{Punct} [a-z&&[^b]] [a[b]] [[:alpha:]] (?U)a (?x)a a{1,3} a{02} \Qa * a)|(b`) {
		if _, err := javaPatterns(list); err == nil {
			t.Errorf("%s is accepted", list)
		}
	}
	for _, list := range strings.Fields(`^a.*$ .*[\-\.]internal a{3} [{\[]x []a] [^]a] \Q[{\E \p{Lu}\pL \x{41} (?i)a (?<name>a) \\1 a&&b a,,b,`) {
		if _, err := javaPatterns(list); err != nil {
			t.Errorf("%s: %v", list, err)
		}
	}
}

func TestAcceptedPatternsMatchWhatJavaMatches(t *testing.T) {
	if testing.Short() {
		t.Skip("needs Java, which -short leaves out")
	}
	t.Parallel()
	kafkatest.Require(t, "java", "install Java 17 or later (Debian: default-jdk-headless)")
	pieces := strings.Fields(`a a b A 1 . . - - _ , | * + ? [ [ ] ] [^ ( ) (?: (?i) (?-i) (?i: {2} {0} { } ^ $ & && \. \- \d \w \W \b \B \A \z \Q \E \p{Lu} \P{Ll} \x61 \141 [:alpha:]`)
	names := strings.Fields("a b A B 1 . - _ aa ab aA a1 a. a- a.b a-b a_b ba 11 aaa")
	random := rand.New(rand.NewPCG(1, 2))
	var expressions []string
	for len(expressions) < 50000 {
		var list strings.Builder
		for range 1 + random.IntN(7) {
			list.WriteString(pieces[random.IntN(len(pieces))])
		}
		accepted, _ := javaPatterns(list.String())
		expressions = append(expressions, accepted...)
	}
	java := exec.CommandContext(t.Context(), "java", append([]string{"-XX:TieredStopAtLevel=1", "testdata/Match.java"}, names...)...)
	java.Stdin = strings.NewReader(strings.Join(expressions, "\n"))
	output, err := java.Output()
	answers := strings.Fields(string(output))
	if err != nil || len(answers) != len(expressions) {
		t.Fatalf("java gave %d answers, %v", len(answers), err)
	}
	for i, expression := range expressions {
		compiled, _ := pattern.Compile([]string{expression})
		for j, name := range names {
			// MirrorMaker does not start with an expression that Java refuses, so there is no result to keep.
			if answers[i] != "refused" && compiled.Match(name) != (answers[i][j] == '1') {
				t.Errorf("%s matches %q here: %v, and not so in Java", expression, name, compiled.Match(name))
				break
			}
		}
	}
}
