// Package groupconfig reads and changes the configs that groups have since Kafka 4.0. Package setting decides who owns a value.
package groupconfig

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/metadata/setting"
)

const (
	groupsPerRequest = 500
	// firstMetadataVersion came with Kafka 4.0, as group configs did. They have no request or version of their own.
	firstMetadataVersion = 13
)

// Offered reports whether a cluster has group configs. An older broker must not be asked for one, since it logs an error each time.
func Offered(ctx context.Context, client cluster.Client) (bool, error) {
	version, err := client.MaxVersion(ctx, kmsg.Metadata)
	return version >= firstMetadataVersion, err
}

// Candidates gives the groups that may have configs. Since Kafka 4.1 a cluster names just those that do, even before their
// first member, to whoever has DescribeConfigs on it. Otherwise they are all groups that exist.
func Candidates(ctx context.Context, client cluster.Client) ([]string, error) {
	request := kmsg.NewPtrListConfigResourcesRequest()
	request.ResourceTypes = []int8{int8(kmsg.ConfigResourceTypeGroupConfig)}
	reply, err := cluster.Read[*kmsg.ListConfigResourcesResponse](ctx, client, request)
	if err != nil || reply.ErrorCode != 0 || reply.Version < 1 {
		listed, err := groups.List(ctx, client)
		return slices.Collect(maps.Keys(listed)), err
	}
	var names []string
	for _, resource := range reply.ConfigResources {
		if kmsg.ConfigResourceType(resource.Type) == kmsg.ConfigResourceTypeGroupConfig {
			names = append(names, resource.Name)
		}
	}
	return names, nil
}

// Described is the configs that are set on one group, or why they are unknown.
type Described struct {
	Values setting.Values
	Err    error
}

// Unoffered reports whether the broker knows no such resource, as a service may that only speaks Kafka 4's protocol.
func (d Described) Unoffered() bool {
	return errors.Is(d.Err, kerr.InvalidRequest) || errors.Is(d.Err, kerr.UnsupportedVersion)
}

// Describe has a result for each group.
func Describe(ctx context.Context, client cluster.Client, names []string) map[string]Described {
	described := make(map[string]Described, len(names))
	for chunk := range slices.Chunk(names, groupsPerRequest) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range chunk {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: name})
		}
		reply, err := cluster.Read[*kmsg.DescribeConfigsResponse](ctx, client, request)
		for _, name := range chunk {
			described[name] = Described{Err: cluster.OrNoAnswer(err)}
		}
		if err != nil {
			continue
		}
		for _, resource := range reply.Resources {
			values := make(setting.Values)
			for _, config := range resource.Configs {
				if config.Source == kmsg.ConfigSourceGroupConfig && config.Value != nil {
					values[config.Name] = *config.Value
				}
			}
			described[resource.ResourceName] = Described{Values: values, Err: cluster.ErrorOf(resource.ErrorCode, resource.ErrorMessage)}
		}
	}
	return described
}

// Alter changes one group's configs.
func Alter(ctx context.Context, client cluster.Client, group string, changes []setting.Change, mayWrite func() error) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for _, change := range changes {
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: change.Key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &change.Value}
		if change.Remove {
			config.Op, config.Value = kmsg.IncrementalAlterConfigOpDelete, nil
		}
		resource.Configs = append(resource.Configs, config)
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	reply, err := cluster.Change[*kmsg.IncrementalAlterConfigsResponse](ctx, client, request, mayWrite)
	if err != nil || len(reply.Resources) == 0 {
		return cluster.OrNoAnswer(err)
	}
	return cluster.ErrorOf(reply.Resources[0].ErrorCode, reply.Resources[0].ErrorMessage)
}
