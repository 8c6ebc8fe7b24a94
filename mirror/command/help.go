package command

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/clustermirror/clustermirror/mirror/properties"
)

const helpHead = `kafka-mirrors copies Kafka topics to another cluster, with every record at the same offset.

Usage:
  kafka-mirrors --bootstrap-server DESTINATION [--command-config FILE] ACTION [OPTIONS]
  kafka-mirrors --mm2-config FILE [--flow 'A->B'] ACTION [OPTIONS]
`

const helpTail = `
Client settings, in both files:
  bootstrap.servers, client.id, security.protocol (PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL),
  ssl.* (JKS, PKCS12 or PEM) and sasl.* (PLAIN, SCRAM, OAUTHBEARER, AWS_MSK_IAM or GSSAPI), as for
  Kafka's Java client. A value may hold ${env:NAME}, ${file:PATH:KEY} or ${directory:PATH:NAME}.

Examples:
  printf 'bootstrap.servers=east:9092\ntopics.include=orders.*\n' > dr.properties
  kafka-mirrors --bootstrap-server west:9092 --check --mirror dr --mirror-config dr.properties
  kafka-mirrors --bootstrap-server west:9092 --run --mirror dr --mirror-config dr.properties --metrics-addr 127.0.0.1:9464
  kafka-mirrors --bootstrap-server west:9092 --describe --watch
  kafka-mirrors --bootstrap-server west:9092 --verify --mirror dr --mirror-config dr.properties

  Move one topic, with no loss:
  kafka-mirrors --bootstrap-server west:9092 --promote --mirror dr --mirror-config dr.properties --topics orders

  East is lost:
  kafka-mirrors --bootstrap-server west:9092 --stop --mirror dr --headroom 10000 --reason 'east is down'

  East is back, and west.properties names west as the source:
  kafka-mirrors --bootstrap-server east:9092 --run --mirror dr --mirror-config west.properties
  kafka-mirrors --bootstrap-server east:9092 --export-stranded stranded.jsonl --mirror dr
  kafka-mirrors --bootstrap-server east:9092 --recover --mirror dr --policy append
  kafka-mirrors --bootstrap-server east:9092 --reverse --mirror dr --mirror-config west.properties

  Take over from MirrorMaker 2, with its file:
  kafka-mirrors --mm2-config mm2.properties --flow 'east->west' --check
  kafka-mirrors --mm2-config mm2.properties --flow 'east->west' --run

  The state is in PostgreSQL, and PGPASSWORD has the password:
  kafka-mirrors --bootstrap-server west:9092 --store postgres://mirror@db/state --stop --mirror dr

  Find an offset:
  kafka-mirrors --bootstrap-server west:9092 --translate --mirror dr --topics orders --partition 0 --offset 42

Exit status: 0 done, 1 failed or found a difference or a problem, 2 wrong usage.
`

func help(_ context.Context, c *command) error {
	options := c.options()
	var text strings.Builder
	text.WriteString(helpHead + "\nActions:\n")
	for _, a := range actions {
		words := []string{strings.TrimSpace("--" + a.name + " " + a.value)}
		words = append(words, mapped(a.needs, func(name string) string { return spell(options.Lookup(name)) })...)
		words = append(words, mapped(a.takes, func(name string) string { return "[" + spell(options.Lookup(name)) + "]" })...)
		fmt.Fprintf(&text, "  %s\n      %s\n", strings.Join(words, " "), a.summary)
	}
	text.WriteString("\nOptions:\n")
	options.VisitAll(func(f *flag.Flag) {
		_, usage := flag.UnquoteUsage(f)
		fmt.Fprintf(&text, "  %s\n      %s\n", spell(f), usage)
	})
	text.WriteString("\nKeys of --mirror-config:\n")
	for _, key := range properties.MirrorKeys() {
		fmt.Fprintf(&text, "  %-30s %s\n", key.Name, key.Summary)
	}
	_, err := fmt.Fprint(c.stdout, text.String(), helpTail)
	return err
}

func spell(f *flag.Flag) string {
	value, _ := flag.UnquoteUsage(f)
	return strings.TrimSpace("--" + f.Name + " " + value)
}
