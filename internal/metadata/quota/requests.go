package quota

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/setting"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// List gives the quotas of users and client IDs, by [Entity]. It leaves out those of IP addresses.
func List(ctx context.Context, client cluster.Client) (map[string]setting.Values, error) {
	reply, err := cluster.Read[*kmsg.DescribeClientQuotasResponse](ctx, client, kmsg.NewPtrDescribeClientQuotasRequest())
	if err != nil {
		return nil, err
	}
	listed := make(map[string]setting.Values, len(reply.Entries))
	for _, entry := range reply.Entries {
		parts := lists.Map(entry.Entity, func(p kmsg.DescribeClientQuotasResponseEntryEntity) part { return part{p.Type, p.Name} })
		if len(parts) == 0 || slices.ContainsFunc(parts, func(p part) bool { return p.kind != user && p.kind != clientID }) {
			continue
		}
		values := make(setting.Values, len(entry.Values))
		for _, value := range entry.Values {
			values[value.Key] = strconv.FormatFloat(value.Value, 'f', -1, 64)
		}
		listed[string(entityOf(parts...))] = values
	}
	return listed, cluster.ErrorOf(reply.ErrorCode, reply.ErrorMessage)
}

// Alter changes one entity's quotas.
func Alter(ctx context.Context, client cluster.Client, entity Entity, changes []setting.Change, mayWrite func() error) error {
	var entry kmsg.AlterClientQuotasRequestEntry
	for _, p := range entity.parts() {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: p.kind, Name: p.name})
	}
	for _, change := range changes {
		value, err := strconv.ParseFloat(change.Value, 64)
		if err != nil && !change.Remove {
			return fmt.Errorf("quota %s: %w", change.Key, err)
		}
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: change.Key, Value: value, Remove: change.Remove})
	}
	request := kmsg.NewPtrAlterClientQuotasRequest()
	request.Entries = append(request.Entries, entry)
	reply, err := cluster.Change[*kmsg.AlterClientQuotasResponse](ctx, client, request, mayWrite)
	if err != nil || len(reply.Entries) == 0 {
		return cluster.OrNoAnswer(err)
	}
	return cluster.ErrorOf(reply.Entries[0].ErrorCode, reply.Entries[0].ErrorMessage)
}

// TryAltering has a cluster validate a change, and gives its objection. Nothing is changed.
func TryAltering(ctx context.Context, client cluster.Client) error {
	client.Rehearsing = true
	change := setting.Change{Key: string(cluster.ProduceQuota), Remove: true}
	return Alter(ctx, client, entityOf(part{clientID, new("__clustermirror_probe")}), []setting.Change{change}, func() error { return nil })
}
