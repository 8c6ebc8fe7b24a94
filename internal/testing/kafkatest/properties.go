package kafkatest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// coordinatorPartitions is the partition count of the internal topics.
const coordinatorPartitions = 3

// lightSettings make a broker small and quick to react.
var lightSettings = map[string]string{
	"auto.create.topics.enable":                "false",
	"auto.leader.rebalance.enable":             "false",
	"background.threads":                       "2",
	"broker.heartbeat.interval.ms":             "300",
	"broker.session.timeout.ms":                "4000",
	"group.coordinator.threads":                "1",
	"group.initial.rebalance.delay.ms":         "0",
	"group.min.session.timeout.ms":             "500",
	"log.cleaner.backoff.ms":                   "200",
	"log.cleaner.dedupe.buffer.size":           "8388608",
	"log.index.size.max.bytes":                 "1048576",
	"log.initial.task.delay.ms":                "1000",
	"num.io.threads":                           "4",
	"num.network.threads":                      "2",
	"producer.id.expiration.check.interval.ms": "500",
	"replica.fetch.backoff.ms":                 "100",
	"share.coordinator.state.topic.min.isr":    "1",
	"transaction.state.log.min.isr":            "1",

	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
}

// properties returns the configuration file of one node.
func (c *Cluster) properties(n *node) string {
	if n.mainClass == zooKeeperMain {
		return formatProperties(zooKeeperSettings(n))
	}
	partitions := strconv.Itoa(coordinatorPartitions)
	replicas := strconv.Itoa(min(c.opts.Brokers, 3))
	settings := map[string]string{
		"node.id":                   strconv.Itoa(int(n.id)),
		"log.dirs":                  n.dataDir(),
		"controller.quorum.voters":  fmt.Sprintf("%d@%s", c.nodes[0].id, c.nodes[0].controllerAddr),
		"controller.listener.names": "CONTROLLER",

		"default.replication.factor":                       replicas,
		"offsets.topic.num.partitions":                     partitions,
		"offsets.topic.replication.factor":                 replicas,
		"share.coordinator.state.topic.num.partitions":     partitions,
		"share.coordinator.state.topic.replication.factor": replicas,
		"transaction.state.log.num.partitions":             partitions,
		"transaction.state.log.replication.factor":         replicas,
	}
	maps.Copy(settings, lightSettings)
	if !c.opts.Tuned {
		// An idle controller would append to its log twice a second, and many idle clusters add up.
		settings["metadata.max.idle.interval.ms"] = "0"
	}
	maps.Copy(settings, listenerSettings(n))
	maps.Copy(settings, securitySettings(c.opts))
	c.opts.addListeners(settings, n)
	if c.opts.Tiered && n.isBroker() {
		maps.Copy(settings, c.tieredSettings())
	}
	if c.opts.ZooKeeper {
		c.useZooKeeper(settings, n)
	}
	maps.Copy(settings, c.opts.Properties)
	return formatProperties(settings)
}

func formatProperties(settings map[string]string) string {
	var file strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		file.WriteString(name + "=" + escape.Replace(settings[name]) + "\n")
	}
	return file.String()
}

func listenerSettings(n *node) map[string]string {
	settings := map[string]string{"inter.broker.listener.name": InternalListener}
	var roles, listeners []string
	if n.isBroker() {
		roles = append(roles, "broker")
		listeners = append(listeners, "CLIENT://"+n.clientAddr, "INTERNAL://"+n.internalAddr)
		settings["advertised.listeners"] = "CLIENT://" + n.clientAddr + ",INTERNAL://" + cmp.Or(n.advertised[InternalListener], n.internalAddr)
	}
	if n.controllerAddr != "" {
		roles = append(roles, "controller")
		listeners = append(listeners, "CONTROLLER://"+n.controllerAddr)
	}
	settings["process.roles"] = strings.Join(roles, ",")
	settings["listeners"] = strings.Join(listeners, ",")
	return settings
}

func securitySettings(o Options) map[string]string {
	const innerProtocols = "INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,"
	if !o.secured() {
		return map[string]string{"listener.security.protocol.map": innerProtocols + "CLIENT:PLAINTEXT"}
	}
	return map[string]string{
		"listener.security.protocol.map": innerProtocols + "CLIENT:SASL_PLAINTEXT",
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		// Nodes are anonymous to each other.
		"super.users": "User:ANONYMOUS;User:" + SuperUser,

		"listener.name.client.sasl.enabled.mechanisms": "PLAIN",
		"listener.name.client.plain.sasl.jaas.config":  o.plainLogins(),
	}
}

// plainLogins is the JAAS entry that admits the users.
func (o Options) plainLogins() string {
	logins := fmt.Sprintf("user_%s=%q", SuperUser, o.password(SuperUser))
	for user, password := range o.Users {
		logins += fmt.Sprintf(" user_%s=%q", user, password)
	}
	return "org.apache.kafka.common.security.plain.PlainLoginModule required " + logins + ";"
}
