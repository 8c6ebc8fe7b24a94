package properties

import (
	"fmt"
	"strings"
	"testing"
)

func expectWarning(t *testing.T, warnings []Warning, mention string) {
	t.Helper()
	if text := fmt.Sprint(warnings); len(warnings) != 1 || !strings.Contains(text, mention) || strings.Contains(text, secret) {
		t.Errorf("got %s, want one warning with %q and no secret", text, mention)
	}
}

func TestNearMisses(t *testing.T) {
	for meant, typed := range map[string][]string{
		"topics.exclude":          {"topics.exlude", "topic.exclude", "Topics.Exclude", "mirror.topics.exclude", "topics.blacklist"},
		"topics.include":          {"topics.includes", "topics", "topics.incldue", "topics.include\u00a0"},
		"bootstrap.servers":       {"bootstrap.server", "bootstrap-servers", "KAFKA_BOOTSTRAP_SERVERS", "broker.list"},
		"security.protocol":       {"security_protocol", "securityProtocol", "consumer.security.protocol"},
		"sasl.mechanism":          {"sasl.mechansm"},
		"sasl.jaas.config":        {"sasl.jass.config"},
		"ssl.truststore.location": {"ssl.trustore.location"},
		"ssl.ca.location":         {"ssl.ca.locaton", "KAFKA_SSL_CA_LOCATION"},
	} {
		for _, key := range typed {
			expectWarning(t, parse(t, key+"="+secret).Warnings(), fmt.Sprintf("dr.properties:1: %+q: ignoring an unknown key: did you mean %s?", key, meant))
		}
	}
}

func TestOtherMistakes(t *testing.T) {
	for content, mention := range map[string]string{
		"admin." + secret:                       "begins like one of the mirror's",
		"client.id=" + secret + "\nclient.id=b": "line 2 replaces",
		"client.id=a\\\n security.protocol=SSL": "swallows security.protocol on line 2",
		secret + "=a\\\nb\\\ntopics.exclude: a": "swallows topics.exclude on line 3",
		"topics.exclude=a,\\\nb,\\ \n" + secret: "ends on line 2",
		"topics.exclude=private # " + secret:    "part of the value",
		`topics.exclude="` + secret + `"`:       "part of the value",
	} {
		expectWarning(t, parse(t, content).Warnings(), mention)
	}
	for _, key := range []string{"topics.include", "topics.inclde"} {
		expectWarning(t, parse(t, key+"="+secret).ClientWarnings(), "belongs in the mirror's file, as topics.include")
	}
}

func TestRealKeysDrawNoWarning(t *testing.T) {
	clients, err := Load("testdata/client-keys.properties")
	if err != nil {
		t.Fatal(err)
	}
	others := parse(t, "security.protocol=SSL", "producer.security.protocol=SSL", "security.protocol=SSL ", "schema.registry.url=a",
		"sasl.jaas.config=a \\", ` ssl.truststore.location="b";`, secret+`";`)
	for _, f := range []*File{clients, others, {}} {
		if warnings := append(f.Warnings(), f.ClientWarnings()...); warnings != nil {
			t.Error(warnings)
		}
	}
}

func TestASlipNeverWeakensTheProtection(t *testing.T) {
	t.Setenv("NOTHING", "")
	for text, want := range map[string]string{
		"security.protcol=SSL":                                                        "security.protocol is not set, and line 2",
		"linger.ms=5\\\nsecurity.protocol=SSL":                                        "security.protocol is not set, and line 2",
		"client.id=a\\\nssl.key.password=hunter2":                                     "swallows ssl.key.password",
		"security.protocol=SSL\nssl.truststore.certificates=${env:NOTHING}":           "ssl.truststore.certificates refers to something that is empty",
		"security.protocol=SSL\nssl.endpoint.identification.algorithm=${env:NOTHING}": "algorithm refers to something that is empty",
	} {
		file, err := Parse("client.properties", strings.NewReader("bootstrap.servers=east:9093\n"+text))
		if err == nil {
			_, err = file.ClientOptions()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
