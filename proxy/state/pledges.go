package state

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
)

// pledgePatience is how long a pledge stands while no pod of its group waits. A Job controller pauses for less before it replaces one.
const pledgePatience = 10 * time.Minute

// pledge keeps, under the platform's caps, what a group lacks that has been let in: its pods that are created
// later, and those that replace a lost one. Other pods would take that, and the group would hold the rest in vain.
type pledge struct {
	place placement.Place
	// whole is what the group needs, and held what its pods take that have a place.
	whole, held corev1.ResourceList
	// Of its members, staying have a place and are not leaving it, and waiting have none.
	members, staying, waiting int
	// shortSince is when it became short, or a member last waited.
	shortSince time.Time
}

func (p *pledge) owed() corev1.ResourceList {
	return quota.RemoveZeros(quota.SubtractWithNonNegativeResult(p.whole, p.held))
}

func (p *pledge) stands(now time.Time) bool {
	return p.waiting > 0 || now.Sub(p.shortSince) < pledgePatience
}

// count takes nil for no entry, and a sign of -1 to subtract.
func (p *pledge) count(entry *Entry, sign int) {
	if entry == nil {
		return
	}
	switch p.members += sign; {
	case !entry.placed():
		p.waiting, p.shortSince = p.waiting+sign, time.Now()
	case entry.Pod.DeletionTimestamp == nil && !entry.Expelled:
		p.staying += sign
	}
	if sign > 0 {
		p.held = quota.Add(p.held, entry.Takes)
	} else {
		p.held = quota.Subtract(p.held, entry.Takes)
	}
}

// pledges are by group. short has only those that are owed something.
type pledges struct {
	all, short map[group.Key]*pledge
}

// pledge replaces that of a group, which needs so much in all, or besides what it holds.
func (e *entries) pledge(key group.Key, place placement.Place, needs corev1.ResourceList, besidesHeld bool) {
	p := &pledge{place: place, whole: needs}
	for _, entry := range e.byGroup[key.Whole()] {
		if key.Has(entry.Pod) {
			p.count(entry, 1)
		}
	}
	if besidesHeld {
		p.whole = quota.Add(p.held, needs)
	}
	e.pledges.all[key] = p
	delete(e.pledges.short, key)
	e.pledges.review(key)
}

// follow takes nil for no entry. A member that has succeeded needs no replacement.
func (x *pledges) follow(before, after *Entry, succeeded bool) {
	if len(x.all) == 0 {
		return
	}
	changed := sets.New[group.Key]()
	for sign, entry := range map[int]*Entry{-1: before, 1: after} {
		for _, key := range x.keysOf(entry) {
			p := x.all[key]
			if p.count(entry, sign); succeeded {
				p.whole = quota.SubtractWithNonNegativeResult(p.whole, entry.Takes)
			}
			changed.Insert(key)
		}
	}
	for key := range changed {
		x.review(key)
	}
}

// keysOf returns the pledges that an entry, which may be nil, counts for.
func (x *pledges) keysOf(entry *Entry) []group.Key {
	if entry == nil {
		return nil
	}
	whole, _ := group.Of(entry.Pod)
	part := whole
	part.Part = exclusive.PartOf(entry.Pod)
	return slices.DeleteFunc(slices.Compact([]group.Key{whole, part}), func(key group.Key) bool { return x.all[key] == nil })
}

func (x *pledges) review(key group.Key) {
	switch p := x.all[key]; {
	case p.members == 0:
		delete(x.all, key)
		delete(x.short, key)
	case p.staying == 0, len(p.owed()) == 0:
		delete(x.short, key)
	case x.short[key] == nil:
		p.shortSince, x.short[key] = time.Now(), p
	}
}
