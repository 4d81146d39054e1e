package elasticquota_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/elasticquota/quotatest"
	"outrigger.dev/outrigger/internal/resources"
)

type usage = elasticquota.Usage

var gpus, quota, rules = quotatest.GPUs, quotatest.Quota, quotatest.Rules

func TestRules(t *testing.T) {
	teams := quotatest.TwoTeams()
	withCPU := resources.Amounts{quotatest.GPU: 1, "cpu": 500}
	newer := quota("a", gpus(100), nil)
	newer.Name, newer.CreationTimestamp = "a-newer-one", metav1.NewTime(time.Unix(1, 0))
	for _, tc := range []struct {
		name       string
		rules      elasticquota.Rules
		usage      usage
		requests   resources.Amounts
		excess     string
		guaranteed bool
	}{
		{"up to its min", teams, usage{"a": gpus(4)}, gpus(1), "", true},
		{"borrowing up to its max", teams, usage{"a": gpus(7)}, gpus(1), "", false},
		{"past its max", teams, usage{"a": gpus(8)}, gpus(1), "ElasticQuota a/share would pass its max for nvidia.com/gpu: requested 1, used 8, max 8", false},
		{"with nothing idle", teams, usage{"a": gpus(5), "b": gpus(5)}, gpus(1),
			"ElasticQuota a/share finds no idle min to use for nvidia.com/gpu: requested 1, used by all quotas 10, sum of their min 10", false},
		{"its min is lent", teams, usage{"a": gpus(2), "b": gpus(8)}, gpus(3),
			"ElasticQuota a/share finds no idle min to use for nvidia.com/gpu: requested 3, used by all quotas 10, sum of their min 10", true},
		{"a namespace with no quota uses none of the min", teams, usage{"c": gpus(100)}, gpus(8), "", false},
		{"nor is it held", rules(quota("b", gpus(1), gpus(1))), nil, gpus(100), "", false},
		{"a resource that no quota names is free", teams, nil, withCPU, "", true},
		{"one that only others have a min for is borrowed", rules(quota("a", gpus(1), nil), quota("b", withCPU, nil)), nil, withCPU, "", false},
		{"a max holds with no min anywhere", rules(quota("a", nil, resources.Amounts{"cpu": 250})), nil, withCPU,
			"ElasticQuota a/share would pass its max for cpu: requested 500m, used 0, max 250m", false},
		{"an excess in what the pod does not request is no obstacle", teams, usage{"a": gpus(9)}, resources.Amounts{"cpu": 1}, "", true},
		{"the oldest quota counts", rules(newer, quota("a", gpus(1), gpus(1))), nil, gpus(2),
			"ElasticQuota a/share would pass its max for nvidia.com/gpu: requested 2, used 0, max 1", false},
		{"huge bounds do not overflow", rules(quota("a", gpus(math.MaxInt64), nil), quota("b", gpus(math.MaxInt64), nil)), usage{"b": gpus(9)}, gpus(1), "", true},
	} {
		var excess string
		if all := tc.rules.Excesses(tc.usage, "a", tc.requests); len(all) > 0 {
			excess = fmt.Sprint(all[0])
		}
		if guaranteed := tc.rules.Guarantees(tc.usage, "a", tc.requests); excess != tc.excess || guaranteed != tc.guaranteed {
			t.Errorf("%s: got %q and guaranteed %t, want %q and %t", tc.name, excess, guaranteed, tc.excess, tc.guaranteed)
		}
	}
}

func TestShares(t *testing.T) {
	for _, tc := range []struct {
		name  string
		usage usage
		free  int64
		want  usage
	}{
		{"nobody borrows", usage{"a": gpus(5)}, 5, usage{}},
		{"what is free and what is lent", usage{"a": gpus(8)}, 2, usage{"b": gpus(5)}},
		{"less what it uses", usage{"a": gpus(8), "b": gpus(2)}, 0, usage{"b": gpus(3)}},
		{"no more than there is", usage{"a": gpus(6)}, 0, usage{"b": gpus(1)}},
	} {
		if diff := cmp.Diff(tc.want, quotatest.TwoTeams().Shares(tc.usage, gpus(tc.free))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}
