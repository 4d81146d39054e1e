package state

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Tally is the pods that have the same claim and offer. It lets a cap be judged without a look at each.
type Tally struct {
	Claim, Offer placement.Place
	// Takes is the sum of their entries'.
	Takes corev1.ResourceList
	// Staying counts those that are not being deleted.
	Staying int
	pods    int
}

// LimitsPrefix begins the name under which a limit is counted.
const LimitsPrefix = "limits."

// Takes returns what a pod counts for against a cap: its requests, its limits, and one of pods.
func Takes(pod *corev1.Pod) corev1.ResourceList {
	takes := takesBy(pod, resourcehelper.PodResourcesOptions{})
	// A pod that shrinks counts at its old size until its kubelet has done that. With these options
	// alone, a spec would not count at all after a resize that the kubelet has called infeasible.
	if pod.Generation > 1 {
		takes = quota.Max(takes, takesBy(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}))
	}
	takes[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return takes
}

func takesBy(pod *corev1.Pod, options resourcehelper.PodResourcesOptions) corev1.ResourceList {
	takes := resourcehelper.PodRequests(pod, options)
	for name, quantity := range resourcehelper.PodLimits(pod, options) {
		takes[LimitsPrefix+name] = quantity
	}
	return takes
}

// TakenBy returns the sum for some pods.
func TakenBy(pods []*corev1.Pod) (sum corev1.ResourceList) {
	for _, pod := range pods {
		sum = quota.Add(sum, Takes(pod))
	}
	return sum
}

// tallies are by claim and offer.
type tallies map[[2]placement.Place]*Tally

func tallyOf(entry *Entry) *Tally {
	tally := &Tally{Claim: entry.Claim, Offer: entry.Offer, Takes: entry.Takes, pods: 1}
	if entry.Pod.DeletionTimestamp == nil {
		tally.Staying = 1
	}
	return tally
}

// add takes a sign of -1 to subtract.
func (t tallies) add(more *Tally, sign int) {
	key := [2]placement.Place{more.Claim, more.Offer}
	if t[key] == nil {
		t[key] = &Tally{Claim: more.Claim, Offer: more.Offer, Takes: corev1.ResourceList{}}
	}
	sum := t[key]
	for name, quantity := range more.Takes {
		total := sum.Takes[name].DeepCopy()
		if sign > 0 {
			total.Add(quantity)
		} else {
			total.Sub(quantity)
		}
		if sum.Takes[name] = total; total.IsZero() {
			delete(sum.Takes, name)
		}
	}
	if sum.Staying, sum.pods = sum.Staying+sign*more.Staying, sum.pods+sign*more.pods; sum.pods == 0 {
		delete(t, key)
	}
}

func (e *entries) tally(entry *Entry, sign int) {
	if !entry.wantsPlace() {
		return
	}
	namespace := entry.Pod.Namespace
	if e.tallies[namespace] == nil {
		e.tallies[namespace] = tallies{}
	}
	if e.tallies[namespace].add(tallyOf(entry), sign); len(e.tallies[namespace]) == 0 {
		delete(e.tallies, namespace)
	}
}

// wantsPlace reports false for no entry, and for a pod behind a scheduling gate.
func (e *Entry) wantsPlace() bool {
	return e != nil && len(e.Pod.Spec.SchedulingGates) == 0
}

// Tallies sums up the pods of some namespaces and what their groups are owed, but for the given pods and their groups.
func (s *State) Tallies(namespaces sets.Set[string], without []*corev1.Pod, now time.Time) []*Tally {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sum := tallies{}
	for namespace, theirs := range s.entries.tallies {
		if namespaces.Has(namespace) {
			for _, tally := range theirs {
				sum.add(tally, 1)
			}
		}
	}
	for key, p := range s.entries.pledges.short {
		if namespaces.Has(key.Namespace) && p.stands(now) && !slices.ContainsFunc(without, key.Has) {
			sum.add(&Tally{Claim: p.place, Takes: p.owed(), pods: 1}, 1)
		}
	}
	for _, pod := range without {
		if entry := s.entries.byNamespace[pod.Namespace][cache.MetaObjectToName(pod)]; entry.wantsPlace() && entry.Pod.UID == pod.UID && namespaces.Has(pod.Namespace) {
			sum.add(tallyOf(entry), -1)
		}
	}
	return slices.Collect(maps.Values(sum))
}

// Explanations returns why each pod of a namespace waits that has neither an offer nor a claim.
func (s *State) Explanations(namespace string) (all []*reason.Explanation) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name, entry := range s.entries.byNamespace[namespace] {
		if entry.placed() {
			continue
		}
		explanation := s.records[name].explanation
		if explanation == nil {
			explanation = protocol.ExplanationOf(entry.Pod) // An earlier leader may have written it.
		}
		if explanation != nil {
			all = append(all, explanation)
		}
	}
	return all
}
