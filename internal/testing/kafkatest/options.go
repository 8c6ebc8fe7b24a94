package kafkatest

import (
	"cmp"
	"os"
)

// DefaultVersion is the Kafka release that a cluster runs unless told otherwise.
const DefaultVersion = "4.4.0"

// VersionVariable names the environment variable that takes the place of [DefaultVersion].
const VersionVariable = "KAFKATEST_VERSION"

// DirVariable names the environment variable with the directory for the brokers' data. The default is the temporary one.
const DirVariable = "KAFKATEST_DIR"

// SuperUser is the user that a cluster with [Options.Users] allows everything.
const SuperUser = "admin"

// InternalListener is the one through which brokers replicate.
const InternalListener = "INTERNAL"

const superUserPassword = "admin-secret"

// Options describes a cluster. The zero value is one open broker.
type Options struct {
	// Brokers is the number of brokers, 1 by default. Their IDs count from 1.
	Brokers int
	// Properties are broker settings. They win over the harness's own.
	Properties map[string]string
	// Version is a release from 2.0.0 on, [DefaultVersion] by default.
	Version string
	// ZooKeeper runs a release of 3.3 to 3.9 without KRaft. Earlier ones always do.
	ZooKeeper bool
	// Users maps names to passwords. If it has any, clients must log in with
	// SASL/PLAIN, and ACLs apply to everyone but [SuperUser].
	Users map[string]string
	// Listeners are further listeners, by a name in capitals.
	Listeners map[string]Listener
	// Advertise, if it is set, gives the address that a broker announces for a listener, such as that of a proxy
	// in front of it. It is asked once for each broker's [InternalListener] and each of its Listeners.
	Advertise func(listener, addr string) (string, error)
	// JVMFlags are further flags for every node's JVM.
	JVMFlags []string
	// Plugin is Java source without a public class. It is compiled, and put on the brokers' class path.
	Plugin string
	// Tiered gives the brokers remote storage, for topics with remote.storage.enable=true. It needs 3.6.0 or later.
	Tiered bool
	// Tuned trades start-up time and memory for throughput.
	Tuned bool
}

func (o Options) withDefaults() Options {
	o.Brokers = cmp.Or(o.Brokers, 1)
	o.Version = cmp.Or(o.Version, os.Getenv(VersionVariable), DefaultVersion)
	return o
}

func (o Options) secured() bool { return len(o.Users) > 0 }

func (o Options) password(user string) string {
	if user == SuperUser {
		return cmp.Or(o.Users[user], superUserPassword)
	}
	return o.Users[user]
}

func (o Options) jvmFlags() []string {
	if o.Tuned {
		return []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"}
	}
	return []string{"-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+UseTransparentHugePages"}
}
