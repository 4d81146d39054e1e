package fleet

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// slowLink delays the proxy's requests to the targets.
type slowLink struct {
	*source
	delay func(*http.Request) time.Duration
}

func (l slowLink) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host != l.Name {
		time.Sleep(l.delay(request))
	}
	return l.source.RoundTrip(request)
}

// withNeighbour restarts the proxy behind a slow link, and opens another namespace. The result runs a
// small pod there, and returns how long it took to be bound in a target.
func (w *world) withNeighbour(delay func(*http.Request) time.Duration) (timePod func() time.Duration) {
	const other = "neighbour"
	w.withNodes(10)
	w.source.stopLeader()
	w.source.stopLeader = w.source.runProxy(flags, func(http.RoundTripper) http.RoundTripper { return slowLink{w.source, delay} })
	open := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other, Labels: map[string]string{v1alpha1.EnabledLabel: "true"}}}
	apiserver.Create(w.source.Cluster, open.DeepCopy())
	for _, t := range w.targets {
		apiserver.Create(t.Cluster, open.DeepCopy())
	}
	w.pass(5 * time.Second)
	return func() (took time.Duration) {
		pod := job{}.template()
		pod.Namespace = other
		began, name := time.Now(), w.source.create(pod)
		w.observe = func(apiserver.Change) {
			if took == 0 && w.where[name] != "" {
				took = time.Since(began)
			}
		}
		w.until(time.Minute, "the neighbour's pod is bound", func() bool { return took > 0 })
		return took
	}
}

func TestSharedConfigMapsAreCopiedOnceAndHoldUpNoOtherNamespace(t *testing.T) {
	const pods, configMaps = 20, 200
	each(t, 1, func(w *world) {
		var requests atomic.Int32
		timePod := w.withNeighbour(func(request *http.Request) time.Duration {
			if strings.Contains(request.URL.Path, "/configmaps") && !request.URL.Query().Has("labelSelector") {
				requests.Add(1)
			}
			return 50 * time.Millisecond
		})
		usual, template := timePod(), job{}.template()
		for i := range configMaps {
			name := apiserver.Create(w.source.Cluster, &corev1.ConfigMap{ObjectMeta: inTeam(fmt.Sprint("settings-", i))}).Name
			main := &template.Spec.Containers[0]
			main.EnvFrom = append(main.EnvFrom, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}})
		}
		var sharing []string
		for range pods {
			sharing = append(sharing, w.source.create(template.DeepCopy()))
		}
		w.pass(time.Second)
		if took := timePod(); took > 2*usual {
			w.Errorf("the neighbour's pod took %s, and usually %s", took, usual)
		}
		w.until(time.Minute, "the pods start", w.haveStarted(sharing...))
		// One read and one write each. A pass may read one again before the watch shows it.
		if got := requests.Load(); got > 3*configMaps {
			w.Errorf("%d ConfigMaps took %d requests", configMaps, got)
		}
	})
}

func TestLargePodsAreOfferedOnceAndHoldUpNoOtherNamespace(t *testing.T) {
	const pods, bytesPerSecond = 12, 100 << 10
	each(t, 2, func(w *world) {
		var offers atomic.Int32
		timePod := w.withNeighbour(func(request *http.Request) time.Duration {
			if request.Method == http.MethodPost && path.Base(request.URL.Path) == "podchaperons" && strings.Contains(request.URL.Path, "/"+namespace+"/") {
				offers.Add(1)
			}
			return 50*time.Millisecond + time.Duration(request.ContentLength)*time.Second/bytesPerSecond
		})
		usual, template := timePod(), job{}.template()
		template.Spec.Containers[0].Args = []string{strings.Repeat("x", 2*bytesPerSecond)}
		var large []string
		for range pods {
			large = append(large, w.source.create(template.DeepCopy()))
		}
		w.pass(time.Second)
		if took := timePod(); took > 2*usual {
			w.Errorf("the neighbour's pod took %s, and usually %s", took, usual)
		}
		if w.until(2*time.Minute, "the pods start", w.haveStarted(large...)); offers.Load() != pods {
			w.Errorf("%d pods took %d offers", pods, offers.Load())
		}
	})
}
