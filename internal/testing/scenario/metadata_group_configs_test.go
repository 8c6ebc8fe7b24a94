package scenario

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

const sessionTimeout, offsetReset, lockDuration = "consumer.session.timeout.ms", "share.auto.offset.reset", "share.record.lock.duration.ms"

// setGroupConfig removes the config if the value is empty.
func setGroupConfig(t *testing.T, site *mirrortest.Site, group, key, value string) {
	t.Helper()
	config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value}
	if value == "" {
		config.Op = kmsg.IncrementalAlterConfigOpDelete
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{config}},
	}
	reply, err := request.RequestWith(t.Context(), site.Client)
	mirrortest.Must(t, "set a group config", err)
	mirrortest.Must(t, "set a group config", kerr.ErrorForCode(reply.Resources[0].ErrorCode))
	awaitGroupConfig(t, site, group, key, value)
}

func hasGroupConfig(t *testing.T, site *mirrortest.Site, group, key, want string) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, ConfigNames: []string{key}}}
	reply, err := request.RequestWith(t.Context(), site.Client)
	if err != nil {
		return err
	}
	var got string
	for _, config := range reply.Resources[0].Configs {
		if config.Source == kmsg.ConfigSourceGroupConfig {
			got = *config.Value
		}
	}
	if got != want {
		err = fmt.Errorf("%s of group %s is %q, want %q", key, group, got, want)
	}
	return cmp.Or(kerr.ErrorForCode(reply.Resources[0].ErrorCode), err)
}

func awaitGroupConfig(t *testing.T, site *mirrortest.Site, group, key, want string) {
	t.Helper()
	mirrortest.Eventually(t, "a group config", func() error { return hasGroupConfig(t, site, group, key, want) })
}

func assertGroupConfig(t *testing.T, site *mirrortest.Site, group, key, want string) {
	t.Helper()
	mirrortest.Must(t, "a group config", hasGroupConfig(t, site, group, key, want))
}

func TestGroupConfigsFollow(t *testing.T) {
	t.Parallel()
	// The lenient cluster allows longer locks than the destination does.
	a, b, name := siteOf(t, lenientCluster(t)), siteOf(t, clusterB(t)), mirrortest.Name(t)
	early, moved, excluded := name+"/not yet started", name+"-moved", name+"-excluded"
	for _, group := range []string{name, moved} {
		a.CreateFilled(group, 1, 10)
		a.Commit(group, group, 5)
	}
	for _, group := range []string{name, early, moved, excluded} {
		setGroupConfig(t, a, group, sessionTimeout, "50000")
	}
	setGroupConfig(t, a, early, lockDuration, "90000")
	setGroupConfig(t, a, name, offsetReset, "earliest")
	setGroupConfig(t, b, name, offsetReset, "latest")

	off := mirrortest.StartSyncing(t, name, a, b, mirror.WithoutSync(mirror.SyncGroups))
	mirrortest.Must(t, "wait for the syncs", off.WaitSynced(t.Context()))
	assertGroupConfig(t, b, name, sessionTimeout, "")
	off.Stop()

	host := mirrortest.StartSyncing(t, name, a, b, mirror.WithoutGroups(excluded))
	for _, group := range []string{name, early, moved} {
		awaitGroupConfig(t, b, group, sessionTimeout, "50000")
	}
	host.AwaitSkipped(mirror.SyncGroupConfigs, lockDuration+" of group "+early, "the destination refuses it")
	host.AwaitSkipped(mirror.SyncGroupConfigs, offsetReset+" of group "+name, `set to "latest" on the destination`)
	assertGroupConfig(t, b, excluded, sessionTimeout, "")

	b.AwaitCommitted(moved, moved, 5)
	operatorOn(t, b, name).stop(mirror.OnTopics(moved))
	setGroupConfig(t, a, moved, sessionTimeout, "55000")
	setGroupConfig(t, a, early, sessionTimeout, "55000")
	setGroupConfig(t, a, name, sessionTimeout, "")
	setGroupConfig(t, a, name, offsetReset, "")
	awaitGroupConfig(t, b, early, sessionTimeout, "55000")
	awaitGroupConfig(t, b, name, sessionTimeout, "")
	host.AwaitRound(mirror.SyncGroupConfigs)
	assertGroupConfig(t, b, name, offsetReset, "latest")
	assertGroupConfig(t, b, moved, sessionTimeout, "50000")
}

func TestGroupConfigsFollowUnderThePrefix(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateFilled(name, 1, 1)
	setGroupConfig(t, a, name, sessionTimeout, "50000")
	mirrortest.StartSyncing(t, name, a, b, mirror.WithGroupPrefix("east."))
	awaitGroupConfig(t, b, "east."+name, sessionTimeout, "50000")
	assertGroupConfig(t, b, name, sessionTimeout, "")
	setGroupConfig(t, a, name, sessionTimeout, "")
	awaitGroupConfig(t, b, "east."+name, sessionTimeout, "")
}
