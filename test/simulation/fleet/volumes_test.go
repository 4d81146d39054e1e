package fleet

import (
	"testing"
	"time"

	"outrigger.dev/outrigger/test/simulation/apiserver"
)

func TestPodsWithNewClaimsStandInOneLine(t *testing.T) {
	each(t, 3, func(w *world) {
		w.allOutOfStock()
		pods := w.source.submit(job{pods: 40, claims: 40})
		w.pass(10 * time.Minute)
		if rate := w.writesPerMinute(30 * time.Minute); rate > 20 {
			w.Fatalf("%.0f writes a minute\n%s", rate, w.source.describe())
		}
		w.targets[2].addNodes(5)
		w.until(time.Minute, "all start", w.haveStarted(pods...))
	})
}

func TestPodsThatShareANewClaimFindTheStockTogether(t *testing.T) {
	each(t, 3, func(w *world) {
		w.targets[0].cloud.outOfStock, w.targets[1].cloud.outOfStock = true, true
		w.until(15*time.Minute, "all start", w.haveStarted(w.source.submit(job{pods: 4, claims: 1})...))
	})
}

func TestADrainLetsAnUnusedClaimGo(t *testing.T) {
	each(t, 2, func(w *world) {
		w.targets[0].cloud.neverDelivers = true
		pod := w.source.submit(job{pods: 1, claims: 1})[0]
		w.pass(time.Minute)
		apiserver.Delete(w.source.Cluster, w.targets[0].declared, nil)
		w.until(5*time.Minute, "it starts in the other target", w.haveStarted(pod))
	})
}
