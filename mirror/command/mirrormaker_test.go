//go:build !race

package command

import (
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestSameResultAsMirrorMaker(t *testing.T) {
	contest{
		file: `A->B.enabled = true
			topics = nothing
			A->B.topics = orders.*, .*\\.x, .*internal, __mine, pay
			emit.heartbeats.enabled = false
			sync.group.offsets.enabled = true
			A.consumer.isolation.level = read_committed`,
		topics: map[string][]string{"A": {
			"orders", "orders.replica", "payments", "B.x", "C.x", "C.B.x", "AB.x", "__mine", "app.internal", "mm2-old.C.internal", "C.checkpoints.internal", "C.heartbeats",
		}},
		copies: map[string]string{
			"B/A.orders": "A/orders", "B/A.C.x": "A/C.x", "B/A.AB.x": "A/AB.x", "B/A.app.internal": "A/app.internal",
			"B/A.heartbeats": "A/heartbeats", "B/A.C.heartbeats": "A/C.heartbeats",
		},
		groups: []string{"billing", "test-1"},
	}.run(t)
}

func TestSameResultAsMirrorMakerOnMoreFiles(t *testing.T) {
	const plain = `org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password=`
	t.Setenv("CONTEST_PASSWORD", "right")
	for name, c := range map[string]contest{
		"Identity": {
			file: `A->B.enabled = true
				replication.policy.class = org.apache.kafka.connect.mirror.IdentityReplicationPolicy
				topics.exclude = tmp-.*
				config.properties.exclude = retention\\..*
				sync.topic.configs.enabled = false`,
			topics: map[string][]string{"A": {"orders", "orders.replica", "tmp-1", "B.x", "device-heartbeats", "B.heartbeats", "__mine"}},
			copies: map[string]string{
				"B/orders": "A/orders", "B/orders.replica": "A/orders.replica", "B/B.x": "A/B.x",
				"B/A.device-heartbeats": "A/device-heartbeats", "B/A.heartbeats": "A/heartbeats",
			},
		},
		"BothWaysWithASeparator": {
			file: `enabled = true
				replication.policy.separator = __
				B->A.topics = clicks, A__.*
				A->B.sync.group.offsets.enabled = true
				groups.exclude = test-.*`,
			flows:  []string{"A->B", "B->A"},
			topics: map[string][]string{"A": {"orders", "B.x"}, "B": {"clicks", "private"}},
			copies: map[string]string{
				"B/A__orders": "A/orders", "B/A__B.x": "A/B.x", "B/A__heartbeats": "A/heartbeats", "A/B__clicks": "B/clicks", "A/B__heartbeats": "B/heartbeats",
			},
			groups: []string{"billing", "console-consumer-1"},
		},
		"NoAliasAndKeysThatHaveNoEffect": {
			file: `A->B.enabled = true
				source.cluster.alias =
				target.cluster.alias =
				replication.policy.separator =
				topics = (orders,pay)-[0-9]{2}, (?i)audit, log
				consumer.auto.offset.reset = latest
				A.topics = other
				A->B.source.cluster.bootstrap.servers = not an address
				emit.heartbeats.enabled = false`,
			topics: map[string][]string{"A": {"orders-01", "orders-1", "pay-22", "AUDIT", "LOG", "other"}},
			copies: map[string]string{"B/orders-01": "A/orders-01", "B/pay-22": "A/pay-22", "B/AUDIT": "A/AUDIT", "B/LOG": "A/LOG"},
		},
		"LoginsAtEveryLevelFromLatest": {
			kafka: kafkatest.Options{Users: map[string]string{kafkatest.SuperUser: "right"}},
			file: `A->B.enabled = true
				config.providers = vault
				config.providers.vault.class = org.apache.kafka.common.config.provider.EnvVarConfigProvider
				security.protocol = SASL_PLAINTEXT
				sasl.mechanism = PLAIN
				sasl.jaas.config = ` + plain + `"wrong";
				A.sasl.jaas.config = ` + plain + `"${vault:CONTEST_PASSWORD}";
				A.consumer.sasl.jaas.config = ` + plain + `"wrong";
				A->B.source.consumer.sasl.jaas.config = ` + plain + `"right";
				B.sasl.jaas.config = ` + plain + `"right";
				B.producer.sasl.jaas.config = ` + plain + `"wrong";
				A->B.producer.override.sasl.jaas.config = ` + plain + `"${vault:CONTEST_PASSWORD}";
				A->B.producer.sasl.jaas.config = ` + plain + `"right";
				A->B.consumer.auto.offset.reset = latest
				heartbeats.replication.enabled = false
				emit.heartbeats.enabled = false
				topics = orders`,
			topics: map[string][]string{"A": {"orders", "private"}},
			copies: map[string]string{"B/A.orders": "A/orders"},
			latest: true,
		},
		"OldNames": {
			version: "3.9.1",
			file: `A->B.enabled = true
				A->B.topics.blacklist = tmp-.*
				groups.blacklist = test-.*
				config.properties.blacklist = retention.ms
				sync.group.offsets.enabled = true
				emit.heartbeats.enabled = false`,
			topics: map[string][]string{"A": {"orders", "orders.replica", "tmp-1"}},
			copies: map[string]string{"B/A.orders": "A/orders", "B/A.orders.replica": "A/orders.replica", "B/A.heartbeats": "A/heartbeats"},
			groups: []string{"billing", "console-consumer-1"},
		},
	} {
		t.Run(name, c.run)
	}
}

// The manual offers this way to those who cannot be without a copy.
func TestCopyBesideARunningMirrorMaker(t *testing.T) {
	c := contest{
		file:   "enabled = true\nA->B.topics.prefix = dr.A.\nheartbeats.replication.enabled = false\ntopics = .*orders, .*later",
		topics: map[string][]string{"A": {"orders"}},
	}
	file := c.prepare(t)
	maker, err := kafkatest.StartMirrorMaker(t.Context(), makerVersion, file)
	mirrortest.Must(t, "starting MirrorMaker", err)
	defer func() { mirrortest.Must(t, "stopping MirrorMaker", maker.Close()) }()
	await := func(name, original string) {
		mirrortest.Eventually(t, "the copy "+name, func() error { return c.complete(name, original) })
	}
	await("B/A.orders", "A/orders")
	start(t, "--run", "--flow", "A->B", "--mm2-config", writeFile(t, file))
	c.sites["A"].Write("orders", 0, mirrortest.Records(contestRecords, 1)...)
	await("B/A.orders", "A/orders")
	await("B/dr.A.orders", "A/orders")

	// MirrorMaker has seen the new copy by the time it has found a topic that was made after it.
	c.sites["B"].CreateFilled("later", 1, 1)
	await("A/B.later", "B/later")
	if c.sites["A"].HasTopic("B.dr.A.orders") {
		t.Error("MirrorMaker has copied the mirror's topic back")
	}
}
