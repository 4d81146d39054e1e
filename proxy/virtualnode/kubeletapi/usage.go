package kubeletapi

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
)

const (
	// fetchTimeout is less than metrics-server's own.
	fetchTimeout = 8 * time.Second
	// fetchers is how many namespaces are asked at once.
	fetchers = 16
	// forgetAfter is far longer than the time between two scrapes.
	forgetAfter = 10 * time.Minute
)

// usage serves the delegates' use of CPU and memory under their proxy pods' names. A
// target's metrics API gives rates, and a kubelet gives totals, so it adds them up.
type usage struct {
	pods *state.State

	mu     sync.Mutex
	meters map[string]*meter
}

func newUsage(pods *state.State) *usage {
	return &usage{pods: pods, meters: map[string]*meter{}}
}

func (u *usage) serve(w http.ResponseWriter, r *http.Request, session *fleet.Session) {
	if session == nil {
		http.Error(w, "the target is out of reach", http.StatusServiceUnavailable)
		return
	}
	proxies := u.proxiesOn(session.Node)
	metrics, err := fetch(r.Context(), session, proxies)
	if err != nil {
		http.Error(w, "reading the target's metrics API, which needs metrics-server there: "+err.Error(), http.StatusBadGateway)
		return
	}
	samples, now := samplesOf(proxies, metrics), time.Now()

	u.mu.Lock()
	maps.DeleteFunc(u.meters, func(_ string, m *meter) bool { return now.Sub(m.node.at) > forgetAfter })
	m := u.meters[session.Node]
	if m == nil {
		m = &meter{}
		u.meters[session.Node] = m
	}
	page := m.read(samples, now)
	u.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(page)
}

// proxiesOn returns a virtual node's pods, by the names of their delegates.
func (u *usage) proxiesOn(node string) map[cache.ObjectName]*corev1.Pod {
	proxies := map[cache.ObjectName]*corev1.Pod{}
	for _, namespace := range u.pods.Namespaces() {
		for _, entry := range u.pods.In(namespace) {
			if entry.Pod.Spec.NodeName == node {
				proxies[cache.NewObjectName(namespace, protocol.ClaimOf(entry.Pod).Chaperon)] = entry.Pod
			}
		}
	}
	return proxies
}

// fetch asks in each namespace of the pods, as a source may not ask in the whole cluster.
func fetch(ctx context.Context, session *fleet.Session, proxies map[cache.ObjectName]*corev1.Pod) ([]metricsv1beta1.PodMetrics, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	client, err := dynamic.NewForConfigAndClient(session.Connection())
	if err != nil {
		return nil, err
	}
	namespaces := sets.New[string]()
	for name := range proxies {
		namespaces.Insert(name.Namespace)
	}
	lists := make([][]metricsv1beta1.PodMetrics, len(namespaces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchers)
	for i, namespace := range namespaces.UnsortedList() {
		group.Go(func() error {
			found, err := client.Resource(metricsv1beta1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace).
				List(ctx, metav1.ListOptions{LabelSelector: session.Labels.String()})
			if apierrors.IsForbidden(err) {
				return nil // The namespace was closed, which must not hide the others.
			} else if err != nil {
				return err
			}
			var list metricsv1beta1.PodMetricsList
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.UnstructuredContent(), &list)
			lists[i] = list.Items
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(lists...), err
}

// samplesOf keeps what is about the delegates of these pods, so that a target cannot speak for any other.
func samplesOf(proxies map[cache.ObjectName]*corev1.Pod, metrics []metricsv1beta1.PodMetrics) []sample {
	var samples []sample
	for _, delegate := range metrics {
		pod := proxies[cache.MetaObjectToName(&delegate)]
		if pod == nil {
			continue
		}
		for _, container := range delegate.Containers {
			// One that the target's admission added has no requests here to compare with.
			if _, known := podutil.GetContainerStatus(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), container.Name); known {
				samples = append(samples, sample{
					series: series{pod.Namespace, pod.Name, container.Name}, at: delegate.Timestamp.Time,
					cores: container.Usage.Cpu().AsApproximateFloat64(), bytes: container.Usage.Memory().Value(),
				})
			}
		}
	}
	return samples
}
