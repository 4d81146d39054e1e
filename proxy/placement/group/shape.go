package group

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
)

// MaxSize is the most pods that a group may need at once.
const MaxSize = 10000

const (
	// gathering is how long after its newest pod was created a group waits for others that may come.
	gathering = 2 * time.Second
	// localPatience is how much longer it waits for those that may not have opted in.
	localPatience = time.Minute
	// compromise is how long an elastic group waits for all its pods, before its minimum will do.
	compromise = 10 * time.Minute
)

// Role is the pods of a group that come from one template.
type Role struct {
	Name string
	// Count is how many are meant to run at once, and Least how many must.
	Count, Least int
	// Total is how many have to succeed, of which the owner knows that Succeeded have. It is 0 if they run for ever.
	Total, Succeeded int
	Arrival          Arrival
	// MayBeLocal says that some of them may not have opted in, and so are never seen.
	MayBeLocal bool
	// Template is nil if it is not known.
	Template *corev1.PodTemplateSpec
}

// Arrival says when a controller creates the pods of a role.
type Arrival int

const (
	// AtOnce is with the group's first pods.
	AtOnce Arrival = iota
	// Later is all together, once other pods have started or ended.
	Later
	// OneByOne is each when another has started.
	OneByOne
	// Afterwards is once the others have ended, so they need no room at the same time.
	Afterwards
)

// Shape is what a group is made of. With no roles, nothing says how large it is.
type Shape struct {
	Roles  []Role
	roleOf func(*corev1.Pod) string
}

// ShapeOf takes a group's members that have not ended, of which there must be one, those that have succeeded, and
// the object that OwnerOf names, as JSON, or nil.
func ShapeOf(key Key, live, succeeded []*corev1.Pod, owner []byte) Shape {
	_, c := find(live[0])
	s := Shape{roleOf: c.roleOf}
	if s.roleOf == nil {
		s.roleOf = func(*corev1.Pod) string { return "" }
	}
	s.Roles = c.roles(slices.MaxFunc(live, byStatedSize), owner)
	if key.Part != "" && c == &jobSet {
		s.Roles = ofOneJob(s.Roles, live[0])
	}
	present := s.byRole(live)
	if !slices.ContainsFunc(s.Roles, func(r Role) bool { return present[r.Name] != nil }) {
		return Shape{roleOf: s.roleOf}
	}
	// If the template of a pod that was elected says nothing of that, neither need the others.
	asked := !slices.ContainsFunc(s.Roles, func(r Role) bool { return present[r.Name] != nil && r.Template != nil && !optsIn(r.Template) })
	s.Roles = slices.DeleteFunc(s.Roles, func(r Role) bool {
		return present[r.Name] == nil && r.Template != nil && (staysOut(r.Template) || asked && !optsIn(r.Template))
	})
	done := s.byRole(ofThisRun(succeeded, live, key))
	for i := range s.Roles {
		r := &s.Roles[i]
		if r.Total > 0 {
			r.Count = min(r.Count, r.Total-max(r.Succeeded, len(done[r.Name])))
		}
		r.Count = max(0, min(r.Count, MaxSize))
		r.Least = max(0, min(r.Least, r.Count))
	}
	return s
}

// ofThisRun leaves out the pods of an earlier workload that had the same name.
func ofThisRun(succeeded, live []*corev1.Pod, key Key) []*corev1.Pod {
	if key.Run != "" {
		return succeeded
	}
	uidOf := func(pod *corev1.Pod) types.UID {
		return ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}).UID
	}
	owners := sets.New[types.UID]()
	for _, pod := range live {
		owners.Insert(uidOf(pod))
	}
	// A group may have several owners, of which some have finished.
	began := live[0].CreationTimestamp.Time
	for _, pod := range slices.Concat(live, succeeded) {
		if owners.Has(uidOf(pod)) && pod.CreationTimestamp.Time.Before(began) {
			began = pod.CreationTimestamp.Time
		}
	}
	return slices.DeleteFunc(slices.Clone(succeeded), func(pod *corev1.Pod) bool {
		return !owners.Has(uidOf(pod)) && !endedAfter(pod, began)
	})
}

func endedAfter(pod *corev1.Pod, at time.Time) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil && c.State.Terminated.FinishedAt.After(at)
	})
}

func optsIn(template *corev1.PodTemplateSpec) bool {
	return election.Wanted(&corev1.Pod{ObjectMeta: template.ObjectMeta})
}

func staysOut(template *corev1.PodTemplateSpec) bool {
	return !election.Eligible(&corev1.Pod{ObjectMeta: template.ObjectMeta}) || template.Labels[v1alpha1.GroupLabel] != "" || template.Labels[podgroup.Label] != ""
}

func (s Shape) byRole(pods []*corev1.Pod) map[string][]*corev1.Pod {
	roles := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		role := s.roleOf(pod)
		roles[role] = append(roles[role], pod)
	}
	return roles
}

// Lacks reports whether a group that runs cannot do without a pod that waits.
func (s Shape) Lacks(waiting *corev1.Pod, running []*corev1.Pod) bool {
	name := s.roleOf(waiting)
	return slices.ContainsFunc(s.Roles, func(r Role) bool { return r.Name == name && len(s.byRole(running)[name]) < r.Least })
}

// Roster is who takes part in a group's start.
type Roster struct {
	// Core are the pods that start together. Others follow them.
	Core, Others []*corev1.Pod
	// Missing is how many more pods must be created before any may start.
	Missing int
	// MissedAt is when to take those for pods that stay in the source, or zero for never.
	MissedAt time.Time
	// Absent are the roles of the pods that are created only after the start, with how many that are.
	Absent []Role
	// ReadyAt is when to stop waiting for pods that may yet come, or zero.
	ReadyAt time.Time
}

// Muster takes the pods of a group that has not started. The first is in the core.
func (s Shape) Muster(pending []*corev1.Pod, now time.Time) (r Roster) {
	byAge := func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	// A timestamp has lost its fraction of a second.
	settled := slices.MaxFunc(pending, byAge).CreationTimestamp.Add(gathering)
	if s.Roles == nil {
		return Roster{Core: pending, ReadyAt: settled}
	}
	present, wanted := s.byRole(pending), map[string]int{}
	for _, role := range s.Roles {
		if now.Sub(slices.MinFunc(pending, byAge).CreationTimestamp.Time) >= compromise {
			role.Count = role.Least
		}
		has := len(present[role.Name])
		switch wanted[role.Name] = role.Count; {
		case has >= role.Count, role.Arrival == Afterwards && (has == 0 || role.Total > role.Count):
		case role.Arrival == AtOnce || role.Arrival != OneByOne && has > 0:
			if r.Missing += role.Count - has; role.MayBeLocal {
				r.MissedAt = settled.Add(localPatience)
			}
		default:
			role.Count -= has
			r.Absent, r.ReadyAt = append(r.Absent, role), settled
		}
	}
	for i, pod := range pending {
		role := s.roleOf(pod)
		if wanted[role]--; wanted[role] >= 0 || i == 0 {
			r.Core = append(r.Core, pod)
		} else {
			r.Others = append(r.Others, pod)
		}
	}
	return r
}
