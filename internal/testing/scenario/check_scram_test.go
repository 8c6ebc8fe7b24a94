package scenario

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func addSCRAMUser(t *testing.T, site *mirrortest.Site, user string, mechanism kadm.ScramMechanism) {
	t.Helper()
	altered, err := site.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: "password"}})
	mirrortest.Must(t, "add a user", errors.Join(err, altered.Error()))
	mirrortest.Eventually(t, "the user to show", func() error {
		described, err := site.Admin.DescribeUserSCRAMs(t.Context(), user)
		return errors.Join(err, described.Error())
	})
}

func TestCheckNamesTheSCRAMUsersThatTheDestinationLacks(t *testing.T) {
	t.Parallel()
	a, b, name := siteOf(t, lenientCluster(t)), siteOf(t, strictCluster(t)), mirrortest.Name(t)
	a.CreateFilled(name, 1, 1)
	for _, user := range []string{"-absent", "-both", "-other"} {
		addSCRAMUser(t, a, name+user, kadm.ScramSha512)
	}
	addSCRAMUser(t, b, name+"-both", kadm.ScramSha512)
	addSCRAMUser(t, b, name+"-other", kadm.ScramSha256)
	said := func(p mirror.Preflight) (text string) {
		for _, finding := range p.Findings {
			if finding.Aspect == mirror.AspectCredentials {
				text += finding.Message
			}
		}
		return text
	}

	found := preflight(t, name, a, b, mirror.WithStore(ownStore(t, b, name)))
	assertFinding(t, found.Findings, mirror.AspectCredentials, false, name+"-absent (SCRAM-SHA-512)")
	assertFinding(t, found.Findings, mirror.AspectCredentials, false, name+"-other (SCRAM-SHA-512)")
	if assertPasses(t, found); strings.Contains(said(found), name+"-both") {
		t.Errorf("a user whom both clusters have is named: %s", said(found))
	}
	denied, relay := proxied(t, siteAs(t, securedB(t), outsiderUser))
	if text := said(preflight(t, name, a, denied)); text != "" || relay.Count(kmsg.DescribeUserSCRAMCredentials) != 1 {
		t.Errorf("a check that may not list the destination's users asks %d times, and says %q", relay.Count(kmsg.DescribeUserSCRAMCredentials), text)
	}
}
