package placement

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

func TestShareCountsAsRoom(t *testing.T) {
	shareOf := func(namespace string, name corev1.ResourceName, amount int64) trait {
		return func(t *Target) {
			t.Scheduler, t.ScaleUp.Enabled = "second", new(false)
			t.Summary.Shares = []v1alpha1.QuotaShare{{Key: names.ShareKey("", namespace), Resources: corev1.ResourceList{name: *resource.NewQuantity(amount, resource.DecimalSI)}}}
		}
	}
	share := func(gpus int64) trait { return shareOf("", gpu, gpus) }
	check(t, []row{
		{"before a node that may come", given{a(pool(0), share(2)), b(pool())}, "room in a"},
		{"before a later tier's free room", given{a(pool(0), share(2)), b(pool(8)), tiers(in("a", false, 0), in("b", false, 1))}, "room in a"},
		{"evictsNobody", given{a(pool(0), share(2)), b(pool(8)), func(s *situation) { s.scores = map[string]int64{"a": 100} }}, "room in b"},
		{"whoever waits there", given{a(pool(0), share(2)), line("a", Line{Candidates: 9, ForRoom: 9})}, "room in a"},
		{"for a pod that waits elsewhere", given{a(pool(0), share(2)), claimed("b", full)}, "room in a"},
		{"for a group", given{a(pool(0), share(4)), group("--"), unrecorded}, "go to a"},

		{"not if it is too small", given{a(pool(0), share(1))}, "wait in b"},
		{"or too small for a group", given{a(pool(0), share(2)), group("--"), unrecorded}, "go to b"},
		{"or on its way to be used", given{a(pool(0), share(2), func(t *Target) { t.Unreported = Resources{gpu: 1} })}, "wait in b"},
		{"or another namespace's", given{a(pool(0), shareOf("other", gpu, 2))}, "wait in b"},
		{"or of another resource", given{a(pool(0), shareOf("", corev1.ResourceCPU, 2))}, "wait in b"},
		{"or on nodes that do not suit", given{a(pool(0), share(2)), spec("nodeSelector: {model: t4}")}, "wait in b"},
		{"nor for a pod that never preempts", given{a(pool(0), share(2)), spec("preemptionPolicy: Never")}, "wait in b"},
		{"nor with the default scheduler", given{a(pool(0), share(2), func(t *Target) { t.Scheduler = "" })}, "wait in b"},
		{"nor once the scheduler has said no", given{a(pool(0), share(2)), refused("a", reason.Unschedulable, 1)}, "wait in b"},
	})
}
