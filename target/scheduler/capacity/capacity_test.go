package capacity

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/elasticquota/quotatest"
	"outrigger.dev/outrigger/internal/resources"
)

var gpus = quotatest.GPUs

// waits returns the claim of a pod, whose name begins with its namespace.
func waits(name string, count int64, changes ...func(*claim)) claim {
	c := claim{uid: types.UID(name), namespace: name[:1], requests: gpus(count), reclaims: true}
	for _, change := range changes {
		change(&c)
	}
	return c
}

func TestHolds(t *testing.T) {
	type usage = elasticquota.Usage
	urgent, polite := func(c *claim) { c.priority = 1 }, func(c *claim) { c.reclaims = false }
	pair := func(c *claim) { c.gang, c.needed, c.whole = "pair", 2, gpus(2*c.requests[quotatest.GPU]) }
	for _, tc := range []struct {
		name    string
		running usage
		claims  []claim
		// want names the pods that are held, and words are in the first one's message.
		want, words string
	}{
		{"past its max", usage{"a": gpus(8)}, []claim{waits("a1", 1)}, "a1", "used 8, max 8"},
		{"those that wait count", usage{"a": gpus(2)}, []claim{waits("a1", 4), waits("a2", 4), waits("a3", 2)}, "a2", "used 6, max 8, counting the pods that wait for a node"},
		{"by priority first", nil, []claim{waits("a1", 6), waits("a2", 6, urgent)}, "a1", ""},
		{"an owner counts before a borrower", nil, []claim{waits("a1", 5), waits("a2", 3, urgent), waits("b1", 5)}, "a1", "used by all quotas 8"},
		{"an owner may need a node to take its share back on", usage{"a": gpus(8)}, []claim{waits("b1", 5), waits("b2", 1)}, "b2", ""},
		{"also behind one of its own that cannot borrow", usage{"a": gpus(8)}, []claim{waits("b1", 6), waits("b2", 5)}, "b1", ""},
		{"also behind one that an owner keeps from borrowing", nil, []claim{waits("b1", 5), waits("a1", 7), waits("a2", 2)}, "a1", ""},
		{"unless it never preempts", usage{"a": gpus(8)}, []claim{waits("b1", 5, polite)}, "b1", "no idle min"},
		{"a gang is held whole", usage{"a": gpus(3)}, []claim{waits("a1", 3, pair), waits("a2", 3, pair)}, "a1 a2", "PodGroup pair: ElasticQuota a/share"},
		{"and counts whole from its first pod", nil, []claim{waits("a1", 3, pair), waits("a2", 3), waits("a3", 3, pair)}, "a2", ""},
		{"its further members count each", nil, []claim{waits("a1", 2, pair), waits("a2", 2, pair), waits("a3", 2, pair), waits("a4", 2, pair), waits("a5", 2, pair)}, "a5", ""},
		{"and are held with it", usage{"a": gpus(2)}, []claim{waits("a1", 4, pair), waits("a2", 4, pair), waits("a3", 1, pair)}, "a1 a2 a3", ""},
	} {
		var order []types.UID
		for i := range tc.claims {
			tc.claims[i].arrival, order = uint64(i), append(order, tc.claims[i].uid)
		}
		held := holds(quotatest.TwoTeams(), tc.running, tc.claims)
		var got []string
		for _, uid := range order {
			if held[uid] != "" {
				got = append(got, string(uid))
			}
		}
		if strings.Join(got, " ") != tc.want || !strings.Contains(held[types.UID(tc.want[:2])], tc.words) {
			t.Errorf("%s: got %v, want %s with %q", tc.name, held, tc.want, tc.words)
		}
	}
}

func TestLedger(t *testing.T) {
	reserve := func(l *ledger) { l.set("pod", charge{"a", gpus(1), false, 0}) }
	bind := func(l *ledger) { l.set("pod", charge{"a", gpus(1), true, 0}) }
	resize := func(l *ledger) { l.set("pod", charge{"a", gpus(3), true, 0}) }
	unreserve, remove := func(l *ledger) { l.unreserve("pod") }, func(l *ledger) { l.remove("pod") }
	for _, tc := range []struct {
		name        string
		steps       []func(*ledger)
		used, bound int64
	}{
		{"a pod counts before it is bound", []func(*ledger){reserve}, 1, 0},
		{"and once after", []func(*ledger){reserve, bind, bind}, 1, 1},
		{"a failed binding frees it", []func(*ledger){reserve, unreserve}, 0, 0},
		{"unless it was made all the same", []func(*ledger){reserve, bind, unreserve}, 1, 1},
		{"a late reservation changes nothing", []func(*ledger){bind, reserve, unreserve}, 1, 1},
		{"a resize counts", []func(*ledger){bind, resize}, 3, 3},
		{"a deletion frees what was counted", []func(*ledger){bind, resize, remove, remove}, 0, 0},
	} {
		l := newLedger()
		for _, step := range tc.steps {
			step(l)
		}
		if used, bound := l.used["a"][quotatest.GPU], l.bound["a"][quotatest.GPU]; used != tc.used || bound != tc.bound {
			t.Errorf("%s: %d used and %d bound, want %d and %d", tc.name, used, bound, tc.used, tc.bound)
		}
	}

	l := newLedger()
	reserve(l)
	if diff := cmp.Diff(gpus(2), l.uncounted([]share{{"pod", gpus(1)}, {"other", gpus(2)}})); diff != "" {
		t.Errorf("a gang's uncounted requests (-want +got):\n%s", diff)
	}
}

func TestUsedPatch(t *testing.T) {
	for _, tc := range []struct {
		name         string
		shown, bound resources.Amounts
		want         string
	}{
		{"what the quota names is listed", nil, nil, `{"nvidia.com/gpu":"0"}`},
		{"and what pods request", nil, resources.Amounts{quotatest.GPU: 2, "memory": 1 << 30}, `{"memory":"1Gi","nvidia.com/gpu":"2"}`},
		{"what is no longer used goes", resources.Amounts{quotatest.GPU: 2, "cpu": 100}, gpus(2), `{"cpu":null,"nvidia.com/gpu":"2"}`},
		{"nothing has changed", gpus(2), gpus(2), ""},
	} {
		quota := quotatest.Quota("a", gpus(5), nil)
		quota.Status.Used = tc.shown.List()
		if tc.want != "" {
			tc.want = fmt.Sprintf(`{"status":{"used":%s}}`, tc.want)
		}
		if got, err := usedPatch(quota, tc.bound); err != nil || string(got) != tc.want {
			t.Errorf("%s: got %s and %v, want %s", tc.name, got, err, tc.want)
		}
	}
}

// If every pod that is not held got a node, each namespace would be within its max, and none that borrows would pass the sum of the min.
func TestWhatIsBoughtCanBeUsed(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var claims []claim
		for i := range 1 + random.IntN(12) {
			c := waits(fmt.Sprint("ab"[random.IntN(2):][:1], i), 1+random.Int64N(4))
			c.arrival, c.priority = uint64(i), random.Int32N(2)
			claims = append(claims, c)
		}
		held, asked := holds(quotatest.TwoTeams(), nil, claims), map[string]int64{}
		for _, c := range claims {
			if held[c.uid] == "" {
				asked[c.namespace] += c.requests[quotatest.GPU]
			}
		}
		if max(asked["a"], asked["b"]) > 8 || asked["a"]+asked["b"] > 10 {
			t.Fatalf("seed %d: nodes are bought for %v", seed, asked)
		}
		for _, c := range claims {
			if held[c.uid] != "" && asked[c.namespace]+c.requests[quotatest.GPU] <= 5 {
				t.Fatalf("seed %d: %s is held within its min, beside %v", seed, c.uid, asked)
			}
		}
	}
}
