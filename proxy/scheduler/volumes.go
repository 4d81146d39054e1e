package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"

	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// mounted is a PersistentVolumeClaim of a pod whose volume is, or will be, made in a target.
type mounted struct {
	// The claim is untied if its tie would be undone for the pod to go elsewhere.
	*corev1.PersistentVolumeClaim
	// sharedIn is the virtual node to which another pod is taking a claim that is not tied for good, or "".
	sharedIn string
}

func (m mounted) isNew() bool {
	return tie.Node(m) == "" || tie.PerCluster(m)
}

// ties reports whether the pod's offer takes the claim to one target.
func (m mounted) ties() bool {
	return !tie.PerCluster(m)
}

func (s *Scheduler) claimsOf(pod *corev1.Pod) (claims []mounted) {
	for _, name := range volume.ClaimNames(pod) {
		claim, err := s.claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil || tie.Shared(claim) {
			continue
		}
		// Only a ready target can undo a tie.
		if home := s.Fleet.Get(tie.Node(claim)); tie.ProvisionalOf(claim) != nil && home != nil && home.NotReady() == nil {
			claim = volume.Untied(claim)
		}
		claims = append(claims, mounted{PersistentVolumeClaim: claim})
	}
	return claims
}

// classesOfNew returns the StorageClass of each claim that has no volume yet.
func classesOfNew(claims []mounted) placement.NewClaims {
	classes := placement.NewClaims{}
	for _, claim := range claims {
		if claim.isNew() {
			classes[claim.Name] = storagehelpers.GetPersistentVolumeClaimClass(claim.PersistentVolumeClaim)
		}
	}
	return classes
}

// sharedIn returns the virtual node to which another pod is taking a claim, or "". One that has
// waited in vain would follow this pod, and so does not hold it back.
func (s *Scheduler) sharedIn(c *cycle, claim string) string {
	for _, other := range volume.Users(s.State.PlacedIn(c.pod.Namespace), claim) {
		switch m := s.State.Member(other.Pod); {
		case other.Pod.UID == c.pod.UID, c.assembling && c.key.Has(other.Pod):
		case m.Offer != nil:
			return m.Offer.Node
		case m.Claim != nil && !m.Claim.Withdrawn && !s.State.HasFailed(cache.MetaObjectToName(other.Pod)):
			return m.Claim.Node
		}
	}
	return ""
}

// bars returns why the claim keeps its pod from a target, or "".
func (m mounted) bars(target *fleet.State) string {
	if m.sharedIn != "" && m.sharedIn != target.Node {
		return volume.Behind(m.Name, m.sharedIn)
	}
	return volume.Barred(m.PersistentVolumeClaim, target)
}

// noteWhoLacksClass leaves alone the source's default class, for which each target's own default will do.
func (s *Scheduler) noteWhoLacksClass(targets []placement.Target, claim mounted) {
	name := storagehelpers.GetPersistentVolumeClaimClass(claim.PersistentVolumeClaim)
	has := func(t placement.Target) bool {
		return t.Summary != nil && slices.Contains(t.Summary.StorageClasses, name)
	}
	if own, err := s.storageClasses.Get(name); !claim.isNew() || err == nil && storageutil.IsDefaultAnnotation(own.ObjectMeta) || !slices.ContainsFunc(targets, has) {
		return
	}
	for i := range targets {
		if !has(targets[i]) {
			targets[i].LacksClass = name
		}
	}
}

// claimChanged has the pods that mount a claim looked at.
func (s *Scheduler) claimChanged(obj any) {
	name, err := cache.DeletionHandlingObjectToName(obj)
	if err != nil {
		return
	}
	for _, user := range volume.Users(s.State.In(name.Namespace), name.Name) {
		if protocol.Pending(user.Pod) {
			s.activate(user.Pod)
		}
	}
}
