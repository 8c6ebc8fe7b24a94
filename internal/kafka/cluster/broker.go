package cluster

import (
	"context"
	"regexp"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Supports reports whether a broker of the cluster knows a kind of request.
func (c Client) Supports(ctx context.Context, key kmsg.Key) (bool, error) {
	versions, err := versionsOf(ctx, c)
	return err == nil && versions.HasKey(key.Int16()), err
}

// MaxVersion gives the newest version of a request that a broker knows, or -1.
func (c Client) MaxVersion(ctx context.Context, key kmsg.Key) (int16, error) {
	versions, err := versionsOf(ctx, c)
	if err != nil {
		return -1, err
	}
	version, _ := versions.LookupMaxKeyVersion(key.Int16())
	return version, nil
}

// Version guesses a broker's Kafka release from the requests that it knows, in words such as "v3.9" or "at least v4.1".
func (c Client) Version(ctx context.Context) (string, error) {
	versions, err := versionsOf(ctx, c)
	if err != nil {
		return "", err
	}
	return guessRelease(versions), nil
}

var exactRelease = regexp.MustCompile(`^v[\d.]+$`)

// guessRelease falls back on the Fetch version if no release fits exactly, as with a service that leaves some requests out.
func guessRelease(versions *kversion.Versions) string {
	if guess := versions.VersionGuess(); exactRelease.MatchString(guess) {
		return guess
	}
	fetch, _ := versions.LookupMaxKeyVersion(kmsg.Fetch.Int16())
	for _, first := range []struct {
		fetch   int16
		release string
	}{{18, "4.1"}, {17, "3.9"}, {16, "3.7"}, {15, "3.5"}, {13, "3.1"}, {12, "2.7"}, {11, "2.3"}, {10, "2.1"}} {
		if fetch >= first.fetch {
			return "at least v" + first.release
		}
	}
	return "before v2.1"
}

// versionsOf asks one broker. kadm's ApiVersions asks all of them, and so waits for any that is silent.
func versionsOf(ctx context.Context, from kmsg.Requestor) (*kversion.Versions, error) {
	reply, err := askVersions(ctx, from)
	if err != nil {
		return nil, err
	}
	return kversion.FromApiVersionsResponse(reply), nil
}

func askVersions(ctx context.Context, from kmsg.Requestor) (*kmsg.ApiVersionsResponse, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "clustermirror", "1"
	reply, err := Read[*kmsg.ApiVersionsResponse](ctx, from, request)
	if err != nil {
		return nil, err
	}
	return reply, kerr.ErrorForCode(reply.ErrorCode)
}

// Feature gives the level of one of the cluster's features, or 0 if it does not have that.
func (c Client) Feature(ctx context.Context, name string) (int16, error) {
	reply, err := askVersions(ctx, c)
	if err != nil {
		return 0, err
	}
	for _, feature := range reply.FinalizedFeatures {
		if feature.Name == name {
			return feature.MaxVersionLevel, nil
		}
	}
	return 0, nil
}

// Require checks beforehand that a broker offers a kind of request. If it does not, the error is the one that the request would get.
func (c Client) Require(ctx context.Context, broker int32, key kmsg.Key) error {
	versions, err := versionsOf(ctx, c.Broker(int(broker)))
	if err == nil && !versions.HasKey(key.Int16()) {
		return Unoffered(key)
	}
	return err
}

// BrokerConfig gives some of a broker's settings, or all if no key is named. It needs DescribeConfigs on the cluster.
// kadm's DescribeBrokerConfigs would go on retrying a broker that is dead, where this fails at once.
func (c Client) BrokerConfig(ctx context.Context, broker int32, keys ...string) (map[string]string, error) {
	return c.ConfigAt(ctx, broker, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(broker)), keys...)
}

// ConfigAt asks one broker for the settings of any resource.
func (c Client) ConfigAt(ctx context.Context, broker int32, kind kmsg.ConfigResourceType, name string, keys ...string) (map[string]string, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}
	reply, err := ask[*kmsg.DescribeConfigsResponse](ctx, c, broker, request)
	if err != nil || len(reply.Resources) != 1 {
		return nil, OrNoAnswer(err)
	}
	values := make(map[string]string)
	for _, config := range reply.Resources[0].Configs {
		if config.Value != nil {
			values[config.Name] = *config.Value
		}
	}
	return values, ErrorOf(reply.Resources[0].ErrorCode, reply.Resources[0].ErrorMessage)
}

// RequestLimit gives a broker's socket.request.max.bytes. It gives up soon, since it is called when the broker may be dead.
func (c Client) RequestLimit(ctx context.Context, broker int32) (int, error) {
	const key, patience = "socket.request.max.bytes", 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	values, err := c.BrokerConfig(ctx, broker, key)
	if limit, _ := strconv.ParseInt(values[key], 10, 32); limit > 0 {
		return int(limit), nil
	}
	return 0, OrNoAnswer(err)
}
