package properties

import (
	"fmt"
	"strings"
	"testing"
)

func TestABackslashIsTextInLibrdkafkasKeys(t *testing.T) {
	const password = `a\b\u"c # d\`
	for name, text := range map[string]string{
		"clean":               "sasl.password=" + password + "\nssl.ca.pem=one\\n\\\n two\nsasl.username=ann\n",
		"CRLF, BOM and space": "\ufeff  sasl.password = " + password + "\r\nssl.ca.pem = one\\n\\\r\n\ttwo \r\n\r\nsasl.username\t=ann",
	} {
		f, err := Parse("kcat.conf", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		for key, want := range map[string]string{"sasl.password": password, "sasl.username": "ann", "ssl.ca.pem": "one\ntwo"} {
			if got, _, err := f.Lookup(key); got != want || err != nil {
				t.Errorf("%s: %s is %q, with error %v", name, key, got, err)
			}
		}
	}
}

func TestLibrdkafkasAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"metadata.broker.list=a,b:1,[::1],ssl://c":      "[a:9092 b:1 [::1]:9092 c:9092]",
		"bootstrap.servers=a\nsasl.username=ann":        "[a:9092]",
		"bootstrap.servers=a:1\nmetadata.broker.list=b": "[a:1]",
	} {
		if got, err := parse(t, text).seeds(nil); fmt.Sprint(got.addresses) != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	_, err := parse(t, "metadata.broker.list=a:b").seeds(nil)
	expectRefusal(t, err, "dr.properties:1: metadata.broker.list", "HOST:PORT")
}

func TestJavasKeyWinsWithAWarning(t *testing.T) {
	expectWarning(t, parse(t, "sasl.password="+secret, "sasl.jaas.config=a").Warnings(), `1: "sasl.password": ignoring a key of librdkafka's, since sasl.jaas.config is set`)
	if warnings := parse(t, "metadata.broker.list=a", "sasl.mechanisms=PLAIN", "sasl.oauthbearer.method=oidc", "ssl.ca.location=b").Warnings(); warnings != nil {
		t.Error(warnings)
	}
}
