package operator

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestTheCollectorFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	const headroom = 48 << 20
	PaceCollector(headroom)
	for _, step := range []struct {
		bytes int
		want  uint64
	}{{4 * headroom, minGCPercent}, {0, maxGCPercent}} {
		held := make([]byte, step.bytes)
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			runtime.GC()
			metrics.Read(percent)
			return percent[0].Value.Uint64() == step.want, nil
		})
		if runtime.KeepAlive(held); err != nil {
			t.Errorf("with %d bytes held, GOGC is %d, want %d", step.bytes, percent[0].Value.Uint64(), step.want)
		}
	}
}
