package brokermodel

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A configSpec is a topic config's default and its test for a valid value.
type configSpec struct {
	preset string
	valid  func(string) bool
}

func number(preset, least, most int64) configSpec {
	return configSpec{strconv.FormatInt(preset, 10), func(value string) bool {
		n, err := strconv.ParseInt(value, 10, 64)
		return err == nil && least <= n && n <= most
	}}
}

func long(preset, least int64) configSpec    { return number(preset, least, math.MaxInt64) }
func integer(preset, least int64) configSpec { return number(preset, least, math.MaxInt32) }

// oneOf has its first choice as the default.
func oneOf(choices ...string) configSpec {
	return configSpec{choices[0], func(value string) bool { return slices.Contains(choices, value) }}
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

var configSpecs = map[string]configSpec{
	"cleanup.policy": {"delete", func(value string) bool {
		return !slices.ContainsFunc(items(value), func(policy string) bool { return policy != "delete" && policy != "compact" })
	}},
	"min.cleanable.dirty.ratio": {"0.5", func(value string) bool {
		ratio, err := strconv.ParseFloat(value, 64)
		return err == nil && 0 <= ratio && ratio <= 1
	}},
	"compression.type":                oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
	"delete.retention.ms":             long(86400000, 0),
	"file.delete.delay.ms":            long(60000, 0),
	"flush.messages":                  long(math.MaxInt64, 1),
	"flush.ms":                        long(math.MaxInt64, 0),
	"index.interval.bytes":            integer(4096, 0),
	"local.retention.bytes":           long(-2, -2),
	"local.retention.ms":              long(-2, -2),
	"max.compaction.lag.ms":           long(math.MaxInt64, 1),
	"max.message.bytes":               integer(1048588, 0),
	"message.timestamp.after.max.ms":  long(3600000, 0),
	"message.timestamp.before.max.ms": long(math.MaxInt64, 0),
	"message.timestamp.type":          oneOf("CreateTime", "LogAppendTime"),
	"min.compaction.lag.ms":           long(0, 0),
	"min.insync.replicas":             integer(1, 1),
	"preallocate":                     oneOf("false", "true"),
	"remote.storage.enable":           oneOf("false"),
	"retention.bytes":                 long(-1, math.MinInt64),
	"retention.ms":                    long(604800000, -1),
	"segment.bytes":                   integer(1<<30, 1<<20),
	"segment.index.bytes":             integer(10<<20, 4),
	"segment.jitter.ms":               long(0, 0),
	"segment.ms":                      long(604800000, 1),
	"unclean.leader.election.enable":  oneOf("false", "true"),
}

var configNames = slices.Sorted(maps.Keys(configSpecs))

var forcedCodecs = map[string]codec{
	"uncompressed": kgo.CodecNone, "gzip": kgo.CodecGzip, "snappy": kgo.CodecSnappy, "lz4": kgo.CodecLz4, "zstd": kgo.CodecZstd,
}

func checkConfigs(configs map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if spec, known := configSpecs[name]; !known {
			return fmt.Errorf("unknown topic config name: %s", name)
		} else if !spec.valid(configs[name]) {
			return fmt.Errorf("invalid value %s for configuration %s", configs[name], name)
		}
	}
	return nil
}

// rules are the configs that the model acts on.
type rules struct {
	compacts, deletes, logAppendTime               bool
	compression                                    string
	maxMessageBytes, segmentBytes, segmentMs       int64
	retentionMs, retentionBytes, deleteRetentionMs int64
	beforeMaxMs, afterMaxMs, minInSync             int64
	compactionLagMs                                int64
	dirtyRatio                                     float64
}

func (c *Cluster) config(set map[string]string, name string) (string, kmsg.ConfigSource) {
	if value, ok := set[name]; ok {
		return value, kmsg.ConfigSourceDynamicTopicConfig
	}
	if value, ok := c.opts.TopicDefaults[name]; ok {
		return value, kmsg.ConfigSourceStaticBrokerConfig
	}
	return configSpecs[name].preset, kmsg.ConfigSourceDefaultConfig
}

// configure gives a topic configs that have been checked.
func (c *Cluster) configure(t *topic, set map[string]string) {
	text := func(name string) string {
		value, _ := c.config(set, name)
		return value
	}
	number := func(name string) int64 {
		value, _ := strconv.ParseInt(text(name), 10, 64)
		return value
	}
	policies := items(text("cleanup.policy"))
	dirtyRatio, _ := strconv.ParseFloat(text("min.cleanable.dirty.ratio"), 64)
	t.configs, t.rules = set, rules{
		compacts: slices.Contains(policies, "compact"), deletes: slices.Contains(policies, "delete"),
		logAppendTime: text("message.timestamp.type") == "LogAppendTime", compression: text("compression.type"),
		maxMessageBytes: number("max.message.bytes"), segmentBytes: number("segment.bytes"), segmentMs: number("segment.ms"),
		retentionMs: number("retention.ms"), retentionBytes: number("retention.bytes"), deleteRetentionMs: number("delete.retention.ms"),
		beforeMaxMs: number("message.timestamp.before.max.ms"), afterMaxMs: number("message.timestamp.after.max.ms"),
		minInSync: number("min.insync.replicas"), compactionLagMs: number("min.compaction.lag.ms"), dirtyRatio: dirtyRatio,
	}
	for _, p := range t.partitions {
		p.replicate()
	}
	c.planChores()
}

// Configs returns the values that are set on a topic, or nil if it does not exist.
func (c *Cluster) Configs(topic string) map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.topics[topic]; t != nil {
		return maps.Clone(t.configs)
	}
	return nil
}

func (c *Cluster) findResource(kind kmsg.ConfigResourceType, name string) (*topic, *kerr.Error) {
	if kind != kmsg.ConfigResourceTypeTopic {
		return nil, kerr.InvalidRequest
	}
	return c.findTopic(topicRef{name: name})
}

func (l *link) describeConfigs(request *kmsg.DescribeConfigsRequest, reply *kmsg.DescribeConfigsResponse) {
	for _, asked := range request.Resources {
		t, err := l.findResource(asked.ResourceType, asked.ResourceName)
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, ErrorCode: codeOf(err)}
		answer.Configs = make([]kmsg.DescribeConfigsResponseResourceConfig, 0, len(configNames))
		for _, name := range configNames {
			if err == nil && passes(asked.ConfigNames, name) {
				value, source := l.config(t.configs, name)
				answer.Configs = append(answer.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value, Source: source})
			}
		}
		reply.Resources = append(reply.Resources, answer)
	}
}

func (l *link) alterConfigs(request *kmsg.IncrementalAlterConfigsRequest, reply *kmsg.IncrementalAlterConfigsResponse) {
	for _, asked := range request.Resources {
		t, err := l.findResource(asked.ResourceType, asked.ResourceName)
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, ErrorCode: codeOf(err)}
		if err == nil {
			set, invalid := l.altered(t.configs, asked.Configs)
			if invalid != nil {
				answer.ErrorCode, answer.ErrorMessage = kerr.InvalidConfig.Code, new(invalid.Error())
			} else if !request.ValidateOnly {
				l.configure(t, set)
				l.tell(Event{Kind: ConfigChanged, Client: l.client, TopicPartition: TopicPartition{Topic: t.name}, Configs: maps.Clone(set)})
			}
		}
		reply.Resources = append(reply.Resources, answer)
	}
}

func (c *Cluster) altered(old map[string]string, changes []kmsg.IncrementalAlterConfigsRequestResourceConfig) (map[string]string, error) {
	set := maps.Clone(old)
	for _, change := range changes {
		switch {
		case change.Op == kmsg.IncrementalAlterConfigOpDelete:
			delete(set, change.Name)
		case change.Value == nil:
			return nil, fmt.Errorf("null value for configuration %s", change.Name)
		case change.Op == kmsg.IncrementalAlterConfigOpSet:
			set[change.Name] = *change.Value
		default:
			current, _ := c.config(set, change.Name)
			list := slices.DeleteFunc(items(current), func(item string) bool { return slices.Contains(items(*change.Value), item) })
			if change.Op == kmsg.IncrementalAlterConfigOpAppend {
				list = append(list, items(*change.Value)...)
			}
			set[change.Name] = strings.Join(list, ",")
		}
	}
	return set, checkConfigs(set)
}
