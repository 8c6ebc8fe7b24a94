package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/metadata/quota"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/metadata/setting"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// QuotaRules says which client quotas follow the source, and whom they must spare.
type QuotaRules struct {
	// Include holds RE2 expressions that must match the whole name of a quota's user or of its client ID. A default one is called "<default>".
	Include []string
	// Principal and Admins are as in [ACLRules]. No quota is copied that would bind one of them with the destination client's ID.
	Principal string
	Admins    []string
}

// NewQuotas gives the synchronizer of [lifecycle.SyncQuotas].
func NewQuotas(rules QuotaRules) (Synchronizer, error) {
	include, err := pattern.Compile(rules.Include)
	if err != nil {
		return nil, err
	}
	return quotaSync{rules: rules, include: include}, nil
}

type quotaSync struct {
	rules   QuotaRules
	include pattern.List
}

var errMayNotSetQuotas = rehearsal.MissingRight{Side: cluster.Destination, Operation: kmsg.ACLOperationAlterConfigs, Purpose: "to set quotas"}

func (s quotaSync) Sync(ctx context.Context, round Round) (report Report, err error) {
	if topics, err := round.book().Topics.List(ctx); err != nil || ledger.Dormant(topics) {
		return report, err
	}
	if err := round.checkClusters(ctx); err != nil {
		return report, err
	}
	keeper := setting.Keeper{
		Mirror: round.Mirror, Records: round.ledger().Quotas(), MayWrite: round.mayWrite,
		Describe: func(entity string) string { return quota.Entity(entity).String() },
		Alter: func(ctx context.Context, entity string, changes []setting.Change) error {
			return quota.Alter(ctx, round.destination(), quota.Entity(entity), changes, round.mayWrite)
		},
	}
	var source map[string]setting.Values
	origins, sourceErr := readOrigins(ctx, round.sourceLedger().Quotas(), func() (err error) {
		source, err = listQuotas(ctx, round.source())
		return err
	})
	own, loadErr := keeper.Load(ctx)
	present, destinationErr := listQuotas(ctx, round.destination())
	if err := multierr.Combine(sourceErr, loadErr, destinationErr); err != nil {
		return report, err
	}
	spared, wanted := s.spared(ctx, round), make(map[string]map[string]setting.Wanted)
	for _, name := range lists.Union(own, slices.Collect(maps.Keys(source))) {
		entity := quota.Entity(name)
		if !entity.SelectedBy(s.include) {
			continue
		}
		wanted[name] = origins.Trace(name, source[name], round.SourceClusterID, round.DestinationClusterID)
		for _, key := range slices.Sorted(maps.Keys(wanted[name])) {
			if i := slices.IndexFunc(spared, func(c quota.Client) bool { return entity.WouldBind(c, key, present) }); i >= 0 {
				delete(wanted[name], key)
				report.skip(key+" of "+entity.String(), whyWithheld(spared[i]))
			}
		}
	}
	outcome := keeper.Move(ctx, wanted, present)
	if report.Changes, report.Skipped = outcome.Changes, append(report.Skipped, outcome.Skipped...); len(outcome.Denied) > 0 {
		return report, multierr.Append(errMayNotSetQuotas, outcome.Err)
	}
	return report, outcome.Err
}

// spared gives the mirror itself, and those who fail over or run other mirrors into the destination.
func (s quotaSync) spared(ctx context.Context, round Round) []quota.Client {
	users := quota.Users(s.rules.Principal, false)
	if s.rules.Principal == "" {
		users = quota.Users(acl.CertainPrincipalOf(ctx, round.Destination), true)
	}
	for _, admin := range s.rules.Admins {
		users = append(users, quota.Users(admin, false)...)
	}
	clientID, _ := round.Destination.OptValue(kgo.ClientID).(string)
	return lists.Map(users, func(user string) quota.Client { return quota.Client{User: user, ClientID: clientID} })
}

func whyWithheld(c quota.Client) string {
	if c.User == "" {
		return "it could throttle the mirror, whose user on the destination is unknown: set destination.principal"
	}
	return fmt.Sprintf("it would throttle the mirror or its admins, as user %s with client-id %s: "+
		"give that pair a quota of this kind on the destination, and those that it takes precedence over will follow", c.User, c.ClientID)
}

func listQuotas(ctx context.Context, client cluster.Client) (map[string]setting.Values, error) {
	listed, err := quota.List(ctx, client)
	switch {
	case setting.Denied(err):
		return nil, rehearsal.MissingRight{Side: client.Side, Operation: kmsg.ACLOperationDescribeConfigs, Purpose: "to list its quotas"}
	case errors.Is(err, kerr.UnsupportedVersion):
		return nil, fmt.Errorf("the %s cannot list quotas, as Kafka can since 2.6, so remove quotas.include and set them by hand: %w", client.Side, err)
	case err != nil:
		return nil, fmt.Errorf("listing the %s's quotas: %w", client.Side, err)
	}
	return listed, nil
}

// Advise implements rehearsal.Adviser. It tries the right to set quotas even if none differs yet.
func (s quotaSync) Advise(ctx context.Context, stage rehearsal.Stage) rehearsal.Advice {
	round := rehearsing(stage)
	report, err := s.Sync(ctx, round)
	switch objection := quota.TryAltering(ctx, round.destination()); {
	case errors.Is(err, errMayNotSetQuotas):
	case setting.Denied(objection):
		err = multierr.Append(err, errMayNotSetQuotas)
	case objection != nil:
		err = cmp.Or(err, fmt.Errorf("the destination takes no quotas, so remove quotas.include: %w", objection))
	}
	return rehearsal.Advice{Skipped: report.Skipped, Err: err}
}
