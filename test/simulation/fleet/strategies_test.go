package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// placer is Outrigger, or what it is compared with.
type placer interface {
	submit(pod *corev1.Pod) (name string)
	remove(name string)
	// tick takes its turn, once a second.
	tick()
}

type viaOutrigger struct{ w *world }

func (o viaOutrigger) submit(pod *corev1.Pod) string { return o.w.source.create(pod) }
func (o viaOutrigger) remove(name string)            { o.w.source.remove(name) }
func (viaOutrigger) tick()                           {}

// A strategy returns the zones in which a pod that finds no free GPU should have a candidate. The zones are
// by price, and then by how often they have stock, the best first.
type strategy func(zones []*target, pod *request) []*target

func oneCluster(zones []*target, _ *request) []*target { return zones[:1] }

func everyCluster(zones []*target, _ *request) []*target { return zones }

// fixedOrder goes on to the next zone as soon as the autoscaler has given up, or after 15 minutes.
func fixedOrder(zones []*target, pod *request) []*target {
	if len(pod.in) == 0 {
		return zones[:1]
	}
	waited, here := time.Since(pod.since), pod.in[0]
	if waited >= provisionTime || waited >= minPodAge+scanInterval*time.Second && time.Now().Before(here.cloud.backedOff) {
		return []*target{zones[(slices.Index(zones, here)+1)%len(zones)]}
	}
	return pod.in
}

// oracle knows which zones have stock now, and nothing of the future.
func oracle(zones []*target, pod *request) []*target {
	sells := func(t *target) bool { return t.cloud.market.inStock() && !time.Now().Before(t.cloud.backedOff) }
	if len(pod.in) > 0 && sells(pod.in[0]) {
		return pod.in
	}
	if i := slices.IndexFunc(zones, sells); i >= 0 {
		return zones[i : i+1]
	}
	return nil
}

// direct puts pods into the targets by a strategy. Like Outrigger, it first takes a free GPU wherever there is one.
type direct struct {
	strategy strategy
	zones    []*target
	made     int
	waiting  []*request
	running  map[string]*request
}

type request struct {
	*corev1.Pod
	// in are the zones that have it, since a time. below, unless it is 0, is a price that it must stay under.
	in    []*target
	since time.Time
	below float64
}

func newDirect(w *world, s strategy, zones int) *direct {
	d := &direct{strategy: s, zones: slices.Clone(w.targets), running: map[string]*request{}}
	slices.SortStableFunc(d.zones, func(a, b *target) int {
		return cmp.Or(cmp.Compare(a.cloud.market.price, b.cloud.market.price), cmp.Compare(b.cloud.market.share, a.cloud.market.share))
	})
	d.zones = d.zones[:min(zones, len(d.zones))]
	return d
}

func (d *direct) submit(pod *corev1.Pod) string {
	d.made++
	pod.Name = fmt.Sprint("pod-", d.made)
	pod.Annotations[v1alpha1.SourcePodAnnotation] = pod.Name
	d.waiting = append(d.waiting, &request{Pod: pod})
	return pod.Name
}

// bound withdraws the pod's other candidates.
func (d *direct) bound(name string, in *target) {
	i := slices.IndexFunc(d.waiting, func(r *request) bool { return r.Name == name })
	d.running[name], d.waiting = d.waiting[i], slices.Delete(slices.Clone(d.waiting), i, i+1)
	d.running[name].moveTo([]*target{in})
}

func (d *direct) remove(name string) {
	if i := slices.IndexFunc(d.waiting, func(r *request) bool { return r.Name == name }); i >= 0 {
		d.running[name], d.waiting = d.waiting[i], slices.Delete(d.waiting, i, i+1)
	}
	if r := d.running[name]; r != nil {
		r.moveTo(nil)
		delete(d.running, name)
	}
}

func (d *direct) tick() {
	if len(d.waiting) == 0 {
		return
	}
	free := map[*target]int{}
	for _, zone := range d.zones {
		for node := range zone.idleSince {
			free[zone] += int(zone.free[node])
		}
	}
	for _, r := range d.waiting {
		zones := slices.DeleteFunc(slices.Clone(d.zones), func(t *target) bool { return r.below > 0 && t.cloud.market.price >= r.below })
		if i := slices.IndexFunc(zones, func(t *target) bool { return free[t] > 0 }); i >= 0 {
			free[zones[i]]--
			r.moveTo(zones[i : i+1])
		} else {
			r.moveTo(d.strategy(zones, r))
		}
	}
}

func (r *request) moveTo(zones []*target) {
	if slices.Equal(r.in, zones) {
		return
	}
	for _, old := range r.in {
		if !slices.Contains(zones, old) {
			apiserver.Delete(old.Cluster, r.Pod, nil)
		}
	}
	for _, zone := range zones {
		if !slices.Contains(r.in, zone) {
			apiserver.Create(zone.Cluster, r.DeepCopy())
		}
	}
	r.in, r.since = zones, time.Now()
}
