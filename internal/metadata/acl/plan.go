package acl

import (
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Owned is the ACLs that a mirror has recorded, each with its purpose: a copy, a guard, both, or withheld until failover.
type Owned map[ACL]ledger.Purpose

// made reports whether the mirror makes an ACL of this purpose on the destination.
func made(p ledger.Purpose) bool { return p.Copy || p.Guard }

// Facts is everything that a plan rests on. Its lists of topics hold keys, and are sorted.
type Facts struct {
	// Source is the source's ACLs that Filter selects, and LeftOut the rest. Source is nil if they could not be listed.
	Source, LeftOut Set
	Filter          Filter
	Destination     Set
	Owned           Owned
	// Unmapped names the source's ACLs that cannot be had under the destination's names.
	Unmapped []lifecycle.Skipped
	// Neighbours is what the other mirrors into the destination have recorded.
	Neighbours Others

	// Guarded are the topics that are being mirrored, and Unreadable those among them that may still show filler.
	Guarded, Unreadable []string
	// Unprepared are about to become mirror topics. No grant on them is copied until they can be guarded.
	Unprepared []string
	// Unready have a record but no prepared topic. They keep their guards from before a rebuild or from a promotion.
	Unready []string
	// Ended are stopped or stopping.
	Ended []string
	// StateTopic is empty if the state is not kept in Kafka.
	StateTopic string

	// Principal is the mirror's own, and Admins may fail over.
	Principal string
	Admins    []string
	Privilege Privilege
	// Bypass is what [Bypass] says of the destination.
	Bypass string
}

// SetTopics sorts the mirror's topics into Guarded, Unreadable, Unready and Ended.
func (f *Facts) SetTopics(snapshot ledger.Snapshot) {
	for _, key := range slices.Sorted(maps.Keys(snapshot.Topics)) {
		switch row := snapshot.Topics[key]; {
		case row.Value.Ended() || row.Err != nil:
			f.Ended = append(f.Ended, key)
		case row.Value.Ready:
			if f.Guarded = append(f.Guarded, key); !snapshot.Readable(key) {
				f.Unreadable = append(f.Unreadable, key)
			}
		default:
			f.Unready = append(f.Unready, key)
		}
	}
}

// SetSource sorts the source's ACLs into Source and LeftOut, where they carry the destination's names. Upstream is what
// mirrors and promotions have made on the source. Their guards are dropped, and so is what would otherwise go round in circles.
func (f *Facts) SetSource(listed Set, upstream Others, names Names) {
	f.Source, f.LeftOut = make(Set), make(Set)
	for a := range listed {
		copies, obstacle := names.copies(a)
		if upstream.Guards[a] && !upstream.Copies[a] || upstream.Laps[a] && names.circles(a, copies, upstream.Echoes[a]) {
			continue
		}
		into := f.LeftOut
		if f.Filter.Match(a) {
			if into = f.Source; obstacle != "" {
				f.Unmapped = append(f.Unmapped, lifecycle.Skipped{Subject: a.String(), Reason: "withheld: " + obstacle})
			}
		}
		for _, copied := range copies {
			into[copied] = true
		}
	}
}

// Plan is what a mirror should own.
type Plan struct {
	Owned       Owned
	Protections map[string]ledger.Protection
	Skipped     []lifecycle.Skipped
}

// Make decides which ACLs the mirror should own. It never takes over an ACL that someone else has made on the destination.
func Make(f Facts) Plan {
	plan := Plan{Owned: make(Owned), Protections: make(map[string]ledger.Protection), Skipped: slices.Clone(f.Unmapped)}
	plan.copySource(f)
	plan.nameWidenedGrants(f)
	for _, a := range f.Destination.sorted(func(a ACL) bool { return !a.known() && !f.Source[a] && f.Filter.Match(a) }) {
		plan.skip(a, "left alone on the destination: this release does not know its kind")
	}

	// Guards are planned from the ACLs that the destination will hold, so that each is made before the grant that calls for it.
	future := maps.Clone(f.Destination)
	maps.DeleteFunc(future, func(a ACL, _ bool) bool { return made(f.Owned[a]) })
	for a, purpose := range plan.Owned {
		if purpose.Copy {
			future[a] = true
		}
	}
	acls, unclear := indexOf(future), unclearGrants(future)
	for _, topic := range f.Guarded {
		plan.guard(f, topic, acls.on(topic), unclear, []string{remove, configure})
	}
	if f.StateTopic != "" {
		plan.guard(f, f.StateTopic, acls.on(f.StateTopic), unclear, guardedOperations)
	}
	// Guards of topics that are not being mirrored stay. A stop removes its topics' guards itself, as its last step.
	for a, purpose := range f.Owned {
		if purpose.Guard && (a == Canary || coversAny(a.Resource, f.Ended) || coversAny(a.Resource, f.Unready) && a.Principal != f.Principal) {
			plan.mark(a, func(p *ledger.Purpose) { p.Guard = true })
		}
	}
	plan.share(f)
	return plan
}

func (p *Plan) mark(a ACL, change func(*ledger.Purpose)) {
	purpose := p.Owned[a]
	change(&purpose)
	p.Owned[a] = purpose
}

func (p *Plan) skip(a ACL, reason string) {
	p.Skipped = append(p.Skipped, lifecycle.Skipped{Subject: a.String(), Reason: reason})
}

// copySource plans the copies. Those of stopped topics are frozen, as all are while the source's ACLs cannot be listed.
func (p *Plan) copySource(f Facts) {
	frozen := func(a ACL) bool {
		return f.Source == nil || coversAny(a.Resource, f.Ended) && !coversAny(a.Resource, f.Guarded)
	}
	for a, purpose := range f.Owned {
		if purpose.Guard = false; frozen(a) && purpose != (ledger.Purpose{}) {
			p.Owned[a] = purpose
		}
	}
	heldDenials := f.Source.sorted(func(a ACL) bool { return a.Principal == anyone && a.known() && f.locksOut(a) })
	// A grant that one of these DENYs limits is not copied, or it would give more on the destination than on the source.
	unmakeable := f.Source.sorted(func(a ACL) bool { return !a.known() && a.Permission != allow && !f.Destination[a] })
	for a := range f.Source {
		reason, forGood := f.withhold(a, heldDenials)
		limit := slices.IndexFunc(unmakeable, func(denial ACL) bool { return denial.mayLimit(a) })
		switch {
		case !a.known():
			if !f.Destination[a] {
				p.skip(a, "not copied: this release does not know its kind; make it by hand")
			}
		case frozen(a):
		case limit >= 0:
			p.skip(a, "not copied until a DENY that limits it has been made by hand: "+unmakeable[limit].String())
		case reason == "" || f.Destination[a] && (f.Owned[a].Copy || !f.Owned[a].Guard):
			p.Owned[a] = ledger.Purpose{Copy: true}
		default:
			p.skip(a, reason)
			if !forGood {
				p.Owned[a] = ledger.Purpose{Withheld: true}
			}
		}
	}
}

// nameWidenedGrants reports each DENY that the filter leaves out although it limits a grant that is copied.
// The filter is the operator's choice, so the grant still follows.
func (p *Plan) nameWidenedGrants(f Facts) {
	var grants, shared []ACL
	ofUser := make(map[string][]ACL)
	for a, purpose := range p.Owned {
		if a.Permission != allow || !purpose.Copy && !purpose.Withheld {
			continue
		}
		if grants = append(grants, a); isOneUser(a.Principal) {
			ofUser[a.Principal] = append(ofUser[a.Principal], a)
		} else {
			shared = append(shared, a)
		}
	}
	for a := range f.LeftOut {
		if a.Permission == allow || f.Destination[a] {
			continue
		}
		candidates := grants
		if isOneUser(a.Principal) {
			candidates = ofUser[a.Principal]
		}
		if slices.ContainsFunc(candidates, a.mayLimit) || slices.ContainsFunc(shared, a.mayLimit) {
			p.skip(a, "left out by acls.include or acls.exclude, so a grant that is copied gives more on the destination than on the source")
		}
	}
}

// locksOut reports whether an ACL of the source could take away a right that the mirror needs.
func (f Facts) locksOut(a ACL) bool {
	if f.Privilege == OpenCluster {
		return true
	}
	concernsUs := a.Permission == deny && f.Privilege != SuperUser && (a.Principal == anyone || a.Principal == f.Principal)
	return concernsUs && (a.Resource.Type == groupType || a.Resource.Type == clusterType ||
		coversAny(a.Resource, f.Guarded) || coversAny(a.Resource, f.Unprepared) || f.coversState(a))
}

func (f Facts) coversState(a ACL) bool {
	return f.StateTopic != "" && overlap(a.Resource, topicResource(f.StateTopic))
}

// withhold says why an ACL is not to be made now, and whether a failover must not make it either. HeldDenials are the DENYs for User:*
// that are withheld. A grant that one of them limits waits with it.
func (f Facts) withhold(a ACL, heldDenials []ACL) (reason string, forGood bool) {
	undoes := func(denial ACL) bool {
		return denial.Permission == deny && overlap(a.Resource, denial.Resource) && (a.implies(denial.Operation) || denial.includes(a.Operation))
	}
	switch {
	case f.locksOut(a) && f.coversState(a):
		return "not copied: it could shut the mirror out of its state topic; make it by hand after failover", true
	case f.locksOut(a):
		return "withheld until failover: it could shut the mirror out", false
	case a.Permission == deny:
		return "", false
	case slices.ContainsFunc(heldDenials, func(denial ACL) bool { return undoes(denial) && f.coversState(denial) }):
		return "not copied: a DENY that limits it cannot be copied; make both by hand after failover", true
	case slices.ContainsFunc(heldDenials, undoes):
		return "withheld until failover, with a DENY that limits it", false
	case coversAny(a.Resource, f.Unprepared):
		return "withheld until its topics are prepared and read-only", false
	case a.includes(read) && coversAny(a.Resource, f.Unreadable):
		return "withheld until its topics hold no filler", false
	}
	return "", false
}

var guardedOperations = []string{write, remove, alter, configure}

// guard adds a DENY for each other principal that has a grant to change the topic, except for admins' adminsKeep operations. If a DENY
// could lock the mirror out, it adds none, and says so in the topic's protection.
func (p *Plan) guard(f Facts, topic string, acls, unclear []ACL, adminsKeep []string) {
	var denials []ACL
	mirrorWrites := f.Privilege == SuperUser
	for _, a := range acls {
		for _, operation := range guardedOperations {
			switch {
			case a.Permission != allow || !a.includes(operation):
			case a.Principal == f.Principal:
				mirrorWrites = mirrorWrites || operation == write
			case !slices.Contains(f.Admins, a.Principal) || !slices.Contains(adminsKeep, operation):
				denials = append(denials, denial(topic, a.Principal, operation))
			}
		}
	}
	var reason string
	switch {
	case f.Privilege == OpenCluster:
		reason = "the destination has allow.everyone.if.no.acl.found, where one DENY would lock everybody out"
	case slices.ContainsFunc(denials, func(a ACL) bool { return a.Principal == anyone }):
		reason = "it has a grant to User:*, and a DENY for that would shut out the mirror too"
	case !mirrorWrites && f.Principal == iamPrincipal:
		reason = iamBypass
	case !mirrorWrites:
		reason = "no ACL lets " + f.Principal + " write to it, so the mirror may be one of those that a DENY would shut out: set destination.principal"
	case len(acls) == 0:
		reason = "it has no ACL, and a super user cannot tell whether the destination has allow.everyone.if.no.acl.found"
	}
	if reason == "" {
		for _, a := range denials {
			p.mark(a, func(p *ledger.Purpose) { p.Guard = true })
		}
		reason = f.wayPastGuards(topic, unclear)
	}
	p.Protections[topic] = ledger.Protection{Enforced: reason == "", Reason: reason}
}

// wayPastGuards says who could change a topic in spite of its guards. The guards are made all the same, to keep the others out.
func (f Facts) wayPastGuards(topic string, unclear []ACL) string {
	if f.Bypass != "" {
		return f.Bypass
	}
	if f.Principal == anonymousPrincipal {
		return "the mirror does not log in, so no ACL can tell it from other clients that do not: give it a login, or set destination.principal if it has one"
	}
	for _, a := range unclear {
		if slices.ContainsFunc(guardedOperations, func(operation string) bool { return a.mayGrant(operation, topic) }) {
			return "an ACL of a kind that this release does not know may let others change it: " + a.String()
		}
	}
	return ""
}

// Release gives what a mirror owns once the stopped topics are writable. Their guards go, and their withheld ACLs are copied, except for
// those that also cover a live topic.
func Release(owned Owned, stopped, live []string) Owned {
	released := make(Owned, len(owned))
	for a, purpose := range owned {
		ofStopped := coversAny(a.Resource, stopped)
		purpose.Guard = purpose.Guard && !ofStopped
		if purpose.Withheld && (len(live) == 0 || ofStopped && !coversAny(a.Resource, live)) {
			purpose.Withheld, purpose.Copy = false, true
		}
		if purpose != (ledger.Purpose{}) {
			released[a] = purpose
		}
	}
	// A DENY that stays withheld is copied for each stopped topic that it covers, since the grants that it limits may be copied now.
	for a, purpose := range maps.Clone(released) {
		for _, topic := range stopped {
			if purpose.Withheld && a.Permission == deny && overlap(a.Resource, topicResource(topic)) {
				released[ACL{topicResource(topic), a.Access}] = ledger.Purpose{Copy: true}
			}
		}
	}
	return released
}

// LeaveEndedGuards counts the guards of stopping topics as present, so that none is made again just as a stop removes it.
func (f Facts) LeaveEndedGuards() {
	for a, purpose := range f.Owned {
		if purpose.Guard && coversAny(a.Resource, f.Ended) {
			f.Destination[a] = true
		}
	}
}
