package metasync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// ACLRules says which ACLs follow the source, and whom the read-only DENYs spare.
type ACLRules struct {
	// Include and Exclude hold rules of the form type;nameRegex;operation;permission;principal,
	// whose missing fields match all. Cluster ACLs follow only a rule with the type "cluster".
	Include, Exclude []string
	// Principal is the mirror's own on the destination, such as "User:mirror".
	// If it is empty, it is taken from the SASL user or the client certificate.
	Principal string
	// Admins may write to the state topic, and change and trim mirror topics, as a failover does.
	Admins []string
}

// NewACLs gives the synchronizer of [lifecycle.SyncACLs]. It needs the topic rules to hold
// back a grant until the topics that it covers are read-only and free of filler.
func NewACLs(rules ACLRules, topics TopicRules) (Synchronizer, error) {
	filter, filterErr := acl.NewFilter(rules.Include, rules.Exclude)
	compiled, topicsErr := topics.compile()
	if err := multierr.Append(filterErr, topicsErr); err != nil {
		return nil, err
	}
	return &aclSync{rules: rules, filter: filter, topics: compiled}, nil
}

const noAuthorizer = "the destination has no authorizer, or takes no ACL requests"

type aclSync struct {
	rules    ACLRules
	filter   acl.Filter
	topics   topicRules
	snapshot ledger.Snapshot
}

// exclude adds the mirror's exclusions to the synchronizer's own.
func (s *aclSync) exclude(exclusions Exclusions) (err error) {
	if all := union(s.rules.Exclude, exclusions.ACLs); len(all) > len(s.rules.Exclude) {
		if s.filter, err = acl.NewFilter(s.rules.Include, all); err != nil {
			return err
		}
		s.rules.Exclude = all
	}
	s.topics, err = s.topics.within(exclusions)
	return err
}

func (s *aclSync) Sync(ctx context.Context, round Round) (report Report, err error) {
	if err := s.exclude(round.Exclusions); err != nil {
		return report, err
	}
	if s.snapshot, err = round.book().Glance(ctx, s.snapshot); err != nil || ledger.Dormant(s.snapshot.Topics) {
		return report, err
	}
	facts := s.facts(ctx, round)
	if _, err := round.describeDestination(ctx); err != nil {
		return report, err
	}
	facts.Destination, err = acl.List(ctx, round.destination())
	if errors.Is(err, acl.ErrNoAuthorizer) {
		return report, s.protectNone(ctx, round, facts, noAuthorizer)
	}
	if err != nil {
		err = fmt.Errorf("listing the destination's ACLs: %w", err)
		return report, multierr.Append(err, s.protectNone(ctx, round, facts, err.Error()))
	}

	// If the source cannot be read, nothing is copied or revoked, but the topics are still guarded.
	sourceErr := s.readSource(ctx, round, &facts)
	keeper := round.aclKeeper()
	if err = loadOwned(ctx, round, keeper, &facts); err == nil {
		err = keeper.FindPrivilege(ctx, &facts)
	}
	var plan acl.Plan
	if err == nil {
		plan = acl.Make(facts)
		facts.LeaveEndedGuards()
		report.Skipped = plan.Skipped
		report.Changes, err = keeper.Move(ctx, facts.Owned, plan.Owned, facts.Destination)
	}
	if err != nil {
		return report, multierr.Combine(sourceErr, err, s.protectNone(ctx, round, facts, "the last ACL sync failed"))
	}
	return report, multierr.Append(sourceErr, s.protect(ctx, round, plan.Protections))
}

func (r Round) aclKeeper() *acl.Keeper {
	return &acl.Keeper{Client: r.destination(), Records: r.book().ACLs, MayWrite: r.mayWrite}
}

// facts gives the facts that need no request to a cluster.
func (s *aclSync) facts(ctx context.Context, round Round) acl.Facts {
	facts := acl.Facts{Filter: s.filter, Principal: s.rules.Principal, Admins: s.rules.Admins}
	if facts.Principal == "" {
		facts.Principal = acl.PrincipalOf(ctx, round.Destination)
	}
	if store, inKafka := round.Store.(*coordinator.TopicStore); inKafka {
		facts.StateTopic = store.Topic()
	}
	facts.SetTopics(s.snapshot)
	return facts
}

// readSource adds the source's ACLs and unprepared topics to the facts. It leaves facts.Source nil unless it has all of the ACLs.
func (s *aclSync) readSource(ctx context.Context, round Round, facts *acl.Facts) error {
	if s.filter.Empty() {
		facts.Source = acl.Set{}
		return nil
	}
	source, err := round.listSource(ctx, s.topics, s.snapshot)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(source.Topics)) {
		row := s.snapshot.Topics[name]
		if row.Exists() && row.Value.Live() && !row.Value.Ready || !row.Exists() && source.Wants(name) {
			facts.Unprepared = append(facts.Unprepared, name)
		}
	}
	// An upstream mirror records an ACL before it makes it, and forgets it after it is gone. Reading its record both before and after
	// the listing therefore finds every one that is listed.
	upstream := acl.NewOthers()
	if err := addUpstreamACLs(ctx, round, upstream); err != nil {
		return err
	}
	listed, err := acl.List(ctx, round.source())
	if errors.Is(err, acl.ErrNoAuthorizer) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("listing the source's ACLs: %w", err)
	}
	if err := addUpstreamACLs(ctx, round, upstream); err != nil {
		return err
	}
	// A promotion's DENYs are not copied either. It waits for a barrier between recording and making them, so the snapshot has them.
	for name, row := range s.snapshot.Topics {
		for _, denial := range acl.ShutOut(row.Value.Names(name).Source, row.Value.ShutOut) {
			upstream.Guards[denial] = true
			delete(upstream.Copies, denial)
		}
	}
	facts.SetSource(listed, upstream, acl.NewNames(s.topics.selection.Naming, s.topics.GroupPrefix, s.snapshot, source))
	return nil
}

// addUpstreamACLs adds the ACLs that mirrors into the source have made there.
func addUpstreamACLs(ctx context.Context, round Round, upstream acl.Others) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	records, err := round.sourceLedger().AllACLs.List(ctx)
	if errors.Is(err, kerr.TopicAuthorizationFailed) || err == nil && len(records) == 0 {
		return nil
	} else if err != nil {
		return fmt.Errorf("looking for mirrors into the source: %w", err)
	}
	holders, err := discovery.Holders(ctx, round.sourceLedger())
	if err != nil {
		return err
	}
	return upstream.AddUpstream(records, holders, round.DestinationClusterID)
}

// loadOwned adds to the facts what this mirror and the others into the destination have made there.
func loadOwned(ctx context.Context, round Round, keeper *acl.Keeper, facts *acl.Facts) (err error) {
	if facts.Owned, err = keeper.Load(ctx); err != nil {
		return err
	}
	records, err := round.ledger().AllACLs.List(ctx)
	facts.Neighbours = acl.Neighbours(records, round.Mirror)
	return err
}

// protectNone records that no topic is known to be read-only, and why.
func (s *aclSync) protectNone(ctx context.Context, round Round, facts acl.Facts, reason string) error {
	protections := make(map[string]ledger.Protection)
	for _, topic := range append(slices.Clone(facts.Guarded), facts.StateTopic) {
		if topic != "" {
			protections[topic] = ledger.Protection{Reason: reason}
		}
	}
	return s.protect(ctx, round, protections)
}

func (s *aclSync) protect(ctx context.Context, round Round, protections map[string]ledger.Protection) error {
	maps.DeleteFunc(protections, func(topic string, p ledger.Protection) bool { return s.snapshot.Protections[topic].Value == p })
	return parallel.Each(slices.Collect(maps.Keys(protections)), func(topic string) error {
		if err := round.mayWrite(); err != nil {
			return err
		}
		_, err := round.book().Protections.Set(ctx, topic, protections[topic])
		return err
	})
}
