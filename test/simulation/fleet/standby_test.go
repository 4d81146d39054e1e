package fleet

import (
	"io"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// replica is a proxy that competes for the lease, over connections that the test can watch and stall.
type replica struct {
	w    *world
	stop func()
	// writes leaves out leases, and chaperonLists counts how often it has asked for all of a target's.
	writes, chaperonLists atomic.Int64
	// stalledUntil is when its watch of pods delivers again.
	stalledUntil atomic.Pointer[time.Time]
}

// replicas replaces the proxy with two.
func (w *world) replicas() (leader, standby *replica) {
	w.source.stopLeader()
	electing := flags
	electing.LeaderElect = true
	start := func() *replica {
		r := &replica{w: w}
		r.stalledUntil.Store(new(time.Now()))
		r.stop = w.source.runProxy(electing, func(http.RoundTripper) http.RoundTripper { return r })
		w.pass(15 * time.Second)
		return r
	}
	return start(), start()
}

func (r *replica) RoundTrip(request *http.Request) (*http.Response, error) {
	resource, query := path.Base(request.URL.Path), request.URL.Query()
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/leases") {
		r.writes.Add(1)
	}
	if resource == "podchaperons" && query.Has("sendInitialEvents") {
		r.chaperonLists.Add(1)
	}
	response, err := r.w.network.RoundTrip(request)
	if err == nil && resource == "pods" && query.Has("watch") {
		response.Body = stalling{response.Body, r}
	}
	return response, err
}

type stalling struct {
	io.ReadCloser
	*replica
}

func (s stalling) Read(p []byte) (int, error) {
	defer func() { time.Sleep(time.Until(*s.stalledUntil.Load())) }()
	return s.ReadCloser.Read(p)
}

func TestAStandbyWritesNothingAndTakesOverWarm(t *testing.T) {
	each(t, 2, func(w *world) {
		w.withNodes(1)
		leader, standby := w.replicas()
		running := w.source.submit(job{pods: 4, claims: 1})
		w.until(time.Minute, "they start", w.haveStarted(running...))
		if w.pass(time.Minute); standby.writes.Load() > 0 || standby.chaperonLists.Load() != 2 {
			w.Fatalf("the standby has made %d writes, and listed chaperons %d times", standby.writes.Load(), standby.chaperonLists.Load())
		}

		leader.stop()
		w.source.remove(running[0])
		apiserver.Delete(w.source.Cluster, w.source.pod(running[1]), new(int64(0)))
		w.until(10*time.Second, "a new pod starts", w.haveStarted(w.source.submit(job{pods: 1})...))
		w.until(10*time.Second, "what was deleted meanwhile stops", func() bool {
			return w.source.pod(running[0]) == nil && len(w.targets[0].running)+len(w.targets[1].running) == 3
		})
		if lists := standby.chaperonLists.Load(); lists != 2 {
			w.Errorf("it has listed chaperons %d times", lists)
		}
	})
}

func TestAStandbyWhoseWatchLagsBreaksNoCap(t *testing.T) {
	each(t, 1, func(w *world) {
		w.withNodes(1)
		policy := w.usePolicy("{strategy: Required, tiers: [{maxPods: 0}]}")
		leader, standby := w.replicas()
		waiting := w.source.submit(job{pods: 1})[0]
		w.pass(time.Minute)

		standby.stalledUntil.Store(new(time.Now().Add(30 * time.Second)))
		unseen := w.source.submit(job{pods: 1, urgent: true})[0]
		w.pass(time.Second)
		apiserver.Edit(w.source.Cluster, policy, func(p *v1alpha1.PlacementPolicy) { p.Spec.Tiers[0].MaxPods = new(int32(1)) })
		w.until(5*time.Second, "the urgent pod starts", w.haveStarted(unseen))
		w.pass(time.Second)
		leader.stop()
		if w.pass(time.Minute); w.candidacies[waiting] > 0 {
			w.Fatal("a second pod was released")
		}
		w.source.remove(unseen)
		w.until(5*time.Second, "the other starts", w.haveStarted(waiting))
	})
}
