package preemption

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/elasticquota/quotatest"
	"outrigger.dev/outrigger/internal/resources"
)

var gpus = quotatest.GPUs

// cluster is one node, and the pods on it.
type cluster struct {
	rules    elasticquota.Rules
	capacity resources.Amounts
	running  []*victim
}

func usageOf(pods []*victim) elasticquota.Usage {
	usage := elasticquota.Usage{}
	for _, pod := range pods {
		usage.Add(pod.namespace, pod.requests)
	}
	return usage
}

func without(pods, gone []*victim) []*victim {
	return slices.DeleteFunc(slices.Clone(pods), func(v *victim) bool { return slices.Contains(gone, v) })
}

// short returns the resources of which the node has too little left for a pod, beside some others.
func (c *cluster) short(pod *victim, others []*victim) resources.Amounts {
	short := resources.Amounts{}
	for name, amount := range pod.requests {
		for _, other := range others {
			amount += other.requests[name]
		}
		if amount > c.capacity[name] {
			short[name] = amount
		}
	}
	return short
}

// victimsFor takes the two steps of a trial: room on the node, and then room in the quota.
func (c *cluster) victimsFor(pod *victim) (victims []*victim, found bool) {
	j := &judge{rules: c.rules, usage: usageOf(c.running), namespace: pod.namespace, priority: pod.priority}
	j.reclaims = c.rules.Guarantees(j.usage, pod.namespace, pod.requests)
	if short := c.short(pod, c.running); len(short) > 0 {
		if victims, found = j.choose(c.running, short.Names(), func(gone []*victim) bool { return len(c.short(pod, without(c.running, gone))) == 0 }); !found {
			return nil, false
		}
	}
	j.take(victims...)
	more, found := j.forQuota(without(c.running, victims), pod.requests)
	return slices.Concat(victims, more), found
}

// pod is named after its namespace and its age: a1 is older than a2.
func pod(name string, count int64, priority int32) *victim {
	return &victim{uid: types.UID(name), namespace: name[:1], requests: gpus(count), priority: priority, started: time.Unix(int64(name[1]), 0)}
}

func TestVictims(t *testing.T) {
	none, teams := elasticquota.Rules{}, quotatest.TwoTeams()
	with := func(v *victim, change func(*victim)) *victim { change(v); return v }
	borrowsCPU := quotatest.Rules(quotatest.Quota("a", gpus(5), nil), quotatest.Quota("b", resources.Amounts{quotatest.GPU: 5, "cpu": 9}, nil))
	usesCPU := func(v *victim) { v.requests["cpu"] = 1 }
	for _, tc := range []struct {
		name      string
		rules     elasticquota.Rules
		capacity  int64
		running   []*victim
		preemptor *victim
		want      string
	}{
		{"by priority alone", none, 3, []*victim{pod("a1", 1, 0), pod("a2", 1, 5), pod("a3", 1, 9)}, pod("b1", 2, 9), "a1 a2"},
		{"not of the same priority", none, 1, []*victim{pod("a1", 1, 5)}, pod("b1", 1, 5), "none"},
		{"the youngest first", none, 2, []*victim{pod("a1", 1, 0), pod("a2", 1, 0)}, pod("b1", 1, 1), "a2"},
		{"one that is not needed is spared", none, 5, []*victim{pod("a1", 4, 0), pod("a2", 1, 0)}, pod("b1", 4, 1), "a1"},
		{"a budget's pods last", none, 2, []*victim{pod("a1", 1, 5), with(pod("a2", 1, 0), func(v *victim) { v.budgeted = true })}, pod("b1", 1, 9), "a1"},
		{"a gang's pods after others", none, 2, []*victim{pod("a1", 1, 0), with(pod("a2", 1, 0), func(v *victim) { v.inGang = true })}, pod("b1", 1, 9), "a1"},

		{"an owner evicts a borrower of any priority", teams, 10, []*victim{pod("a1", 5, 9), pod("a2", 3, 9)}, pod("b1", 5, 0), "a2"},
		{"also where only the sum of the min is passed", teams, 99, []*victim{pod("a1", 5, 0), pod("a2", 3, 0)}, pod("b1", 5, 0), "a2"},
		{"and before its own pods", teams, 10, []*victim{pod("a1", 5, 5), pod("a2", 3, 5), pod("b1", 2, 0)}, pod("b2", 2, 9), "a2"},
		{"but not below the borrower's min", teams, 6, []*victim{pod("a1", 3, 0), pod("a2", 2, 0), pod("a3", 1, 0)}, pod("b1", 4, 9), "none"},
		{"unless one pod reaches across it", teams, 6, []*victim{pod("a1", 5, 0), pod("a2", 1, 0)}, pod("b1", 4, 0), "a1"},
		{"nor one that borrows only what is not short", borrowsCPU, 5, []*victim{with(pod("a1", 5, 0), usesCPU)}, with(pod("b1", 1, 9), usesCPU), "none"},
		{"nor a critical pod", teams, 8, []*victim{pod("a1", 8, scheduling.SystemCriticalPriority)}, pod("b1", 1, 0), "none"},
		{"nor a pod that has no quota", teams, 1, []*victim{pod("c1", 1, 0)}, pod("b1", 1, 9), "none"},
		{"a borrower evicts no other borrower", teams, 8, []*victim{pod("a1", 8, 0)}, pod("b1", 6, 9), "none"},
		{"it evicts its own pods, also to stay within its max", teams, 99, []*victim{pod("b1", 4, 0), pod("b2", 4, 0)}, pod("b3", 4, 1), "b2"},
		{"a pod with no quota evicts a borrower by priority", teams, 6, []*victim{pod("a1", 5, 0), pod("a2", 1, 0)}, pod("c1", 1, 1), "a2"},
		{"and takes no min", teams, 5, []*victim{pod("a1", 5, 0)}, pod("c1", 1, 1), "none"},
		{"unless it is critical", teams, 5, []*victim{pod("a1", 5, 0)}, pod("c1", 1, scheduling.SystemCriticalPriority), "a1"},
	} {
		c := &cluster{rules: tc.rules, capacity: resources.Amounts{quotatest.GPU: tc.capacity, "cpu": 9}, running: tc.running}
		got := []string{"none"}
		if victims, found := c.victimsFor(tc.preemptor); found {
			got = nil
			for _, v := range victims {
				got = append(got, string(v.uid))
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %v, want %s", tc.name, got, tc.want)
		}
	}
}

// Each victim is created again, as by a Deployment, and all pods try until none can start.
func TestQuotaProperties(t *testing.T) {
	evictions := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		amounts := func(least, most int64) resources.Amounts {
			return resources.Amounts{quotatest.GPU: least + random.Int64N(most), "cpu": least + random.Int64N(most)}
		}
		c, pool := &cluster{capacity: resources.Amounts{}}, elasticquota.Usage{}
		var quotas []*elasticquota.ElasticQuota
		for _, namespace := range []string{"a", "b", "c"} {
			quotas = append(quotas, quotatest.Quota(namespace, amounts(0, 8), amounts(8, 8)))
			pool.Add("", resources.AmountsOf(quotas[len(quotas)-1].Spec.Min))
		}
		c.rules = quotatest.Rules(quotas...)
		for _, name := range amounts(0, 1).Names() {
			c.capacity[name] = max(0, pool[""][name]+random.Int64N(7)-2)
		}
		var waiting []*victim
		for i := range 25 {
			waiting = append(waiting, &victim{uid: types.UID(fmt.Sprint(i)), namespace: quotas[random.IntN(3)].Namespace, requests: amounts(1, 3), priority: random.Int32N(3)})
			for turn := 0; ; turn++ {
				next := slices.IndexFunc(waiting, func(pod *victim) bool { _, found := c.victimsFor(pod); return found })
				if next < 0 {
					break
				}
				if turn == 200 {
					t.Fatalf("seed %d: pods evict each other without end", seed)
				}
				pod := waiting[next]
				victims, _ := c.victimsFor(pod)
				if err := c.checkVictims(pod, victims); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				evictions += len(victims)
				c.running, waiting = append(without(c.running, victims), pod), slices.Concat(without(waiting, []*victim{pod}), victims)
				if err := c.checkBounds(quotas, pool[""]); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
			// Where the nodes hold all of the min, no pod that is within its own waits.
			for _, pod := range waiting {
				if len(c.short(&victim{requests: pool[""]}, nil)) == 0 && c.rules.Guarantees(usageOf(c.running), pod.namespace, pod.requests) {
					t.Fatalf("seed %d: %+v is within its min and waits, with %v in use", seed, pod, usageOf(c.running))
				}
			}
		}
	}
	if evictions < 1000 {
		t.Errorf("only %d pods were evicted, which shows little", evictions)
	}
}

func (c *cluster) checkVictims(pod *victim, victims []*victim) error {
	before, after := usageOf(c.running), usageOf(without(c.running, victims))
	borrows := func(usage elasticquota.Usage, namespace string) bool {
		return c.rules.Borrowed(usage, namespace, quotatest.GPU)+c.rules.Borrowed(usage, namespace, "cpu") > 0
	}
	for _, v := range victims {
		if v.namespace == pod.namespace && v.priority >= pod.priority {
			return fmt.Errorf("%+v evicts %+v of its own namespace", pod, v)
		}
		if v.namespace == pod.namespace {
			continue
		}
		// The namespace still borrowed when the last of its victims was chosen.
		last := slices.ContainsFunc(victims, func(last *victim) bool {
			usage := after.Clone()
			usage.Add(last.namespace, last.requests)
			return last.namespace == v.namespace && borrows(usage, v.namespace)
		})
		if !last || !c.rules.Guarantees(before, pod.namespace, pod.requests) {
			return fmt.Errorf("%+v evicts %+v, with %v in use", pod, v, before)
		}
	}
	return nil
}

func (c *cluster) checkBounds(quotas []*elasticquota.ElasticQuota, pool resources.Amounts) error {
	usage := usageOf(c.running)
	for name, sum := range pool {
		for _, quota := range quotas {
			if sum -= usage[quota.Namespace][name]; sum < 0 || usage[quota.Namespace][name] > resources.AmountsOf(quota.Spec.Max)[name] {
				return fmt.Errorf("%v in use passes a bound for %s", usage, name)
			}
		}
	}
	return nil
}
