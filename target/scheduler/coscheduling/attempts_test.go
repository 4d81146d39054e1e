package coscheduling

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/podgroup"
)

// TestGangsNeverDeadlock takes the pods of several gangs in a random order, as a
// scheduler would, on a cluster with one slot for each of so many pods.
func TestGangsNeverDeadlock(t *testing.T) {
	for seed := range uint64(500) {
		random, a := rand.New(rand.NewPCG(seed, 0)), newAttempts()
		free := random.IntN(12)
		gangs, owner := map[podgroup.Ref]census{}, map[types.UID]podgroup.Ref{}
		for i := range 1 + random.IntN(3) {
			gang, c := podgroup.Ref{Name: fmt.Sprint(i)}, census{minMember: 1 + random.IntN(5), pending: sets.New[types.UID](), bound: sets.New[types.UID]()}
			for k := range c.minMember + random.IntN(2) {
				pod := types.UID(fmt.Sprint(i, "-", k))
				c.pending.Insert(pod)
				owner[pod] = gang
			}
			gangs[gang] = c
		}

		queue, waiting := sets.KeySet(owner), sets.New[types.UID]()
		wake := func(woken []podgroup.Ref) {
			for _, gang := range woken {
				queue = queue.Union(gangs[gang].pending.Difference(waiting))
			}
		}
		for steps := 0; len(queue) > 0; steps++ {
			if steps > 1000 {
				t.Fatalf("seed %d: the gangs take turns for ever", seed)
			}
			pod := sets.List(queue)[random.IntN(len(queue))]
			queue.Delete(pod)
			gang := owner[pod]
			c := gangs[gang]
			switch {
			case a.admit(gang, c) != "":
			case free == 0:
				if a.fail(gang, pod, c) {
					free, waiting = len(waiting), sets.New[types.UID]()
					wake(a.end(gang, "too few fit"))
				}
			default:
				free--
				complete, began := a.reserve(gang, pod, c)
				if waiting.Insert(pod); complete {
					for own := range waiting.Intersection(c.pending) {
						c.pending.Delete(own)
						c.bound.Insert(own)
						waiting.Delete(own)
					}
					wake(a.end(gang, ""))
				} else if began {
					wake([]podgroup.Ref{gang})
				}
			}
		}

		for gang, c := range gangs {
			if bound := len(c.bound); bound > 0 && bound < c.minMember || bound == 0 && free >= c.minMember || len(waiting) > 0 {
				t.Fatalf("seed %d: gang %s has %d of %d pods bound, with %d slots free and %d held", seed, gang.Name, bound, c.minMember, free, len(waiting))
			}
		}
	}
}
