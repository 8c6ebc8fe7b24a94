package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// usersPerFinding keeps each line readable, since every user is named.
const usersPerFinding = 20

// scramUsers holds each user's mechanisms.
type scramUsers map[string][]string

// checkSCRAM names the users that could not log in after a failover. It says nothing unless both clusters list theirs.
func (c *check) checkSCRAM(ctx context.Context) {
	if source := c.Source.scramUsers(ctx); len(source) > 0 {
		if destination := c.Destination.scramUsers(ctx); destination != nil {
			c.find(scramFindings(source, destination)...)
		}
	}
}

// scramUsers gives nil if the cluster does not tell, which takes Kafka 2.7 and Describe on the cluster.
func (c *Cluster) scramUsers(ctx context.Context) scramUsers {
	if c.lacks(kmsg.DescribeUserSCRAMCredentials) {
		return nil
	}
	// An empty list asks for all users, as a null one does. But a broker never answers a null one from a principal that lacks the right.
	request := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	request.Users = []kmsg.DescribeUserSCRAMCredentialsRequestUser{}
	reply, err := cluster.Read[*kmsg.DescribeUserSCRAMCredentialsResponse](ctx, c.Client, request)
	if err != nil || reply.ErrorCode != 0 {
		return nil
	}
	users := make(scramUsers)
	for _, user := range reply.Results {
		for _, credential := range user.CredentialInfos {
			users[user.User] = append(users[user.User], kadm.ScramMechanism(credential.Mechanism).String())
		}
	}
	return users
}

func scramFindings(source, destination scramUsers) (findings []Finding) {
	var lacking []string
	for _, user := range slices.Sorted(maps.Keys(source)) {
		mechanisms := lists.Filter(source[user], func(mechanism string) bool { return !slices.Contains(destination[user], mechanism) })
		if len(mechanisms) > 0 {
			lacking = append(lacking, fmt.Sprintf("%s (%s)", user, strings.Join(lists.Union(mechanisms), ", ")))
		}
	}
	for users := range slices.Chunk(lacking, usersPerFinding) {
		findings = append(findings, warning(AspectCredentials, "the destination lacks SCRAM credentials that the source has for %s. "+
			"Passwords cannot be read, so set them there with kafka-configs.sh before a failover", strings.Join(users, ", ")))
	}
	return findings
}
