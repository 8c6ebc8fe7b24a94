package acl

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Privilege is how the mirror gets its own rights on the destination.
type Privilege int

const (
	// Ordinary has its rights from ACLs.
	Ordinary Privilege = iota
	// SuperUser is not bound by any ACL.
	SuperUser
	// OpenCluster has its rights from allow.everyone.if.no.acl.found, so the first ACL on a resource ends them.
	OpenCluster
)

// Canary denies everyone the sight of a topic that does not exist. Only a super user can still describe that topic.
var Canary = denial("__clustermirror_probe", anyone, "DESCRIBE")

// ErrPrivilegeUnknown means that a rehearsal would have had to make the [Canary].
var ErrPrivilegeUnknown = errors.New("only an ACL that the first run makes can tell whether the mirror is a super user")

// FindPrivilege sets f.Privilege and f.Bypass. Brokers hide super.users and allow.everyone.if.no.acl.found, so it tries
// what the mirror may do. If the mirror sees a topic that no ACL lets it write to, the [Canary] tells why, and is made if need be.
func (k *Keeper) FindPrivilege(ctx context.Context, f *Facts) error {
	f.Bypass = Bypass(ctx, k.Client)
	unused := "__clustermirror_" + rand.Text()
	acls := indexOf(f.Destination).on(unused)
	if slices.ContainsFunc(acls, func(a ACL) bool { return a.Principal == f.Principal && a.Permission == allow && a.includes(write) }) {
		return nil
	}
	if seen, err := sees(ctx, k.Client, unused); err != nil || !seen {
		return err
	}
	if len(acls) == 0 {
		f.Privilege = OpenCluster
	}
	if !f.Destination[Canary] {
		if k.Client.Rehearsing {
			return ErrPrivilegeUnknown
		}
		owned := maps.Clone(f.Owned)
		owned[Canary] = ledger.Purpose{Guard: true}
		// Everything else counts as present, so that only the canary is made.
		present := make(Set)
		for a := range f.Owned {
			present[a] = a != Canary
		}
		if _, err := k.Move(ctx, f.Owned, owned, present); err != nil {
			return err
		}
		f.Owned, f.Destination[Canary] = owned, true
	}
	passes, err := passesCanary(ctx, k.Client)
	if passes {
		f.Privilege = SuperUser
	}
	return err
}

// passesCanary waits until a broker lists the canary, and then asks that same broker for the canary's topic.
func passesCanary(ctx context.Context, client cluster.Client) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	metadata, err := client.Describe(ctx)
	for _, id := range metadata.Brokers {
		broker := client.Broker(int(id))
		err = retry.Forever(ctx, func() error {
			listed, err := List(ctx, broker)
			if err == nil && !listed[Canary] {
				return errors.New("a new ACL has not reached the broker yet")
			}
			return backoff.Permanent(err)
		}, nil)
		if err == nil {
			return sees(ctx, broker, Canary.Resource.Name)
		}
	}
	return false, cluster.OrNoAnswer(err)
}

// sees reports whether the client may describe a topic. kadm's Metadata would answer from a cache.
func sees(ctx context.Context, client kmsg.Requestor, topic string) (bool, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &topic}}, false
	reply, err := cluster.Read[*kmsg.MetadataResponse](ctx, client, request)
	if err != nil || len(reply.Topics) != 1 {
		return false, cluster.OrNoAnswer(err)
	}
	return reply.Topics[0].ErrorCode != kerr.TopicAuthorizationFailed.Code, nil
}

const (
	iamMechanism = "AWS_MSK_IAM"
	iamBypass    = "the cluster takes logins by AWS IAM, which Kafka's ACLs do not bind: use IAM policies to keep those principals out"
)

var (
	mskHost       = regexp.MustCompile(`(?i)\.kafka(-serverless)?\.[a-z0-9-]+\.amazonaws\.com(\.cn)?\.?$`)
	confluentHost = regexp.MustCompile(`(?i)\.confluent\.cloud\.?$`)
	// kafkasAuthorizers decide by ACLs and super.users alone.
	kafkasAuthorizers = []string{
		"org.apache.kafka.metadata.authorizer.StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer",
	}
)

// authorization is what a client can see of how a cluster decides who may do what.
type authorization struct {
	// byIAM is set if the client itself logs in by AWS IAM.
	byIAM bool
	hosts []string
	// configs are one broker's. They are empty if the client may not read them.
	configs map[string]string
}

// Bypass says how a principal that is no super user could write to a cluster's topics without an ACL
// that allows it, or in spite of one that denies it. It gives "" if the cluster shows no such way.
func Bypass(ctx context.Context, client cluster.Client) string {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	seen := authorization{byIAM: logsInByIAM(ctx, client.Client)}
	err := seen.readBrokers(ctx, client)
	if reason := seen.bypass(); reason != "" || err == nil {
		return reason
	}
	return fmt.Sprintf("the brokers did not say how they authorize clients: %v", err)
}

func (a authorization) bypass() string {
	takesIAM := a.byIAM
	for key, value := range a.configs {
		// A listener can have its own list, under a prefix.
		takesIAM = takesIAM || strings.HasSuffix(key, "sasl.enabled.mechanisms") && strings.Contains(value, iamMechanism)
	}
	switch authorizer := a.configs["authorizer.class.name"]; {
	case takesIAM:
		return iamBypass
	case slices.ContainsFunc(a.hosts, mskHost.MatchString):
		return "the cluster is Amazon MSK, which may also take logins by AWS IAM, and Kafka's ACLs do not bind those"
	case slices.ContainsFunc(a.hosts, confluentHost.MatchString):
		return "the cluster is Confluent Cloud, whose role bindings grant rights that no ACL shows"
	case authorizer != "" && !slices.Contains(kafkasAuthorizers, authorizer):
		return fmt.Sprintf("the cluster's authorizer is %.200s, which may grant rights that no ACL shows", authorizer)
	}
	return ""
}

// readBrokers fills in the hosts and configs. A refusal to show configs is no error: a mirror with the least rights always gets one.
func (a *authorization) readBrokers(ctx context.Context, client cluster.Client) error {
	metadata, err := kadm.NewClient(client.Client).BrokerMetadata(ctx)
	if err != nil || len(metadata.Brokers) == 0 {
		return cluster.OrNoAnswer(client.Explain(kmsg.Metadata, err))
	}
	a.hosts = lists.Map(metadata.Brokers, func(broker kadm.BrokerDetail) string { return broker.Host })
	// A broker that has just died is still listed for a while.
	for _, broker := range metadata.Brokers {
		a.configs, err = client.BrokerConfig(ctx, broker.NodeID)
		if _, refused := errors.AsType[*kerr.Error](err); refused || err == nil {
			return nil
		}
	}
	return err
}

// iamLogin is the mechanism of a client file for IAM. It says so itself, since it can make no token while AWS is out of reach.
type iamLogin interface {
	LogsInByIAM()
}

// logsInByIAM recognizes both of MSK's IAM logins: its own SASL mechanism, and OAUTHBEARER with a signed URL as the token.
func logsInByIAM(ctx context.Context, client *kgo.Client) bool {
	mechanisms, _ := client.OptValue(kgo.SASL).([]sasl.Mechanism)
	return slices.ContainsFunc(mechanisms, func(mechanism sasl.Mechanism) bool {
		if _, marked := mechanism.(iamLogin); marked {
			return true
		}
		if mechanism.Name() != "OAUTHBEARER" {
			return mechanism.Name() == iamMechanism
		}
		// Authenticate only builds the first SASL message. Nothing is sent.
		_, first, err := mechanism.Authenticate(ctx, "")
		if err != nil {
			return false
		}
		url, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(bearerToken(string(first)), "="))
		return strings.Contains(string(url), "Action=kafka-cluster")
	})
}
