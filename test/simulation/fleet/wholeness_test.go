package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	scaleUpTimeout = 15 * time.Minute
	// grace is for the steps of the protocol, and for a session with a target to start again.
	grace = 2 * time.Minute
)

// group is what the checker knows of pods that belong together. It does not take the product's word for that.
type group struct {
	// size is how many must run at once.
	size int
	gang bool
	// spared says that its pods must not be ended for its sake.
	spared  bool
	started bool
	// partFor is how long it has run in part, and tornFor how long it has done so beside room for the rest.
	partFor, tornFor time.Duration
}

// groupOf returns nil for a pod that is in none.
func (w *world) groupOf(pod *corev1.Pod) *group {
	return w.groups[pod.Annotations[groupAnnotation]]
}

// membersOf returns a group's delegates, but for those that the source gave up while the target was silent.
func (t *target) membersOf(name string) (members []*delegate) {
	for _, d := range t.running {
		if d.Annotations[groupAnnotation] == name && (!t.wasSilent() || isLive(t.w.source.pod(d.Annotations[v1alpha1.SourcePodAnnotation]))) {
			members = append(members, d)
		}
	}
	return members
}

func (t *target) wasSilent() bool {
	return t.silent.Load() || time.Since(t.silentAt) < grace
}

// checkBinding holds a group to one cluster.
func (w *world) checkBinding(pod *corev1.Pod, in string) {
	g, name := w.groupOf(pod), pod.Annotations[groupAnnotation]
	if g == nil {
		return
	}
	g.started = true
	homes := slices.DeleteFunc(slices.Clone(w.targets), func(t *target) bool { return len(t.membersOf(name)) == 0 })
	if len(homes) > 1 {
		w.violate("group %s runs in two clusters, %s and %s, as %s is bound in %s", name, homes[0].Name, homes[1].Name, pod.Name, in)
	}
}

// checkGroups is called once a second. Nothing can be done for a group in a target that is silent, so that time does not count.
func (w *world) checkGroups() {
	for name, g := range w.groups {
		i := slices.IndexFunc(w.targets, func(t *target) bool { return len(t.membersOf(name)) > 0 })
		if i < 0 || len(w.targets[i].membersOf(name)) >= g.size {
			g.partFor, g.tornFor = 0, 0
			continue
		}
		t := w.targets[i]
		if t.wasSilent() {
			continue
		}
		members, free := t.membersOf(name), slices.Clone(t.free)
		g.partFor, g.tornFor = g.partFor+time.Second, g.tornFor+time.Second
		for range g.size - len(members) {
			if take(free, gpusOf(members[0].Pod)) < 0 {
				g.tornFor = 0
			}
		}
		if g.tornFor > grace {
			w.violate("group %s is torn: %s runs %d of its %d pods, and has room for the rest\n%s", name, t.Name, len(members), g.size, w.source.describe())
		}
		if g.partFor > scaleUpTimeout+grace && !g.spared {
			w.violate("group %s holds GPUs in vain: %s runs %d of its %d pods\n%s", name, t.Name, len(members), g.size, w.source.describe())
		}
	}
}

func TestTheCheckerCatchesAGroupThat(t *testing.T) {
	for violation, sabotage := range map[string]func(*world){
		"runs in two clusters": func(w *world) {
			w.withNodes(1)
			w.source.train(job{pods: 2, gpus: 8}, func(spec *batchv1.JobSpec) {
				spec.Template.Labels = map[string]string{v1alpha1.GroupLabel: v1alpha1.NoGroup}
			})
		},
		"is torn": func(w *world) {
			w.tear(func(j job) { j.gang = true; w.source.submit(j) })
			w.targets[0].losesOffers.Store(true)
		},
		"holds GPUs in vain": func(w *world) {
			w.loseMember(func(spec *batchv1.JobSpec) { spec.PodFailurePolicy = nil })
		},
	} {
		t.Run(violation, func(t *testing.T) {
			each(t, 2, func(w *world) {
				var caught string
				w.violate = func(format string, args ...any) { caught = cmp.Or(caught, fmt.Sprintf(format, args...)) }
				sabotage(w)
				if w.until(time.Hour, "it is caught", func() bool { return caught != "" }); !strings.Contains(caught, violation) {
					w.Error(caught)
				}
			})
		})
	}
}
