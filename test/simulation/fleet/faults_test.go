package fleet

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/test/simulation/apiserver"
)

var errSilent = errors.New("no route to host")

// RoundTrip carries the proxy's requests, but for those to a target that is silent.
func (s *source) RoundTrip(request *http.Request) (*http.Response, error) {
	i := slices.IndexFunc(s.w.targets, func(t *target) bool { return t.Name == request.URL.Host })
	if i < 0 {
		return s.w.network.RoundTrip(request)
	}
	t := s.w.targets[i]
	if t.silent.Load() || t.losesOffers.Load() && request.Method == http.MethodPost && path.Base(request.URL.Path) == "podchaperons" {
		return nil, errSilent
	}
	response, err := s.w.network.RoundTrip(request)
	if err == nil {
		response.Body = severable{response.Body, &t.silent}
	}
	return response, err
}

// severable is a reply, or a watch, that ends when its target falls silent.
type severable struct {
	io.ReadCloser
	silent *atomic.Bool
}

func (s severable) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if s.silent.Load() {
		return 0, errSilent
	}
	return n, err
}

// loseNode deletes a node, and then its pods, as the pod garbage collector does.
func (t *target) loseNode(node int) {
	for _, d := range slices.Clone(t.running) {
		if d.node == node {
			t.end(d, corev1.PodStatus{Phase: corev1.PodFailed})
			apiserver.Delete(t.Cluster, d.Pod, new(int64(0)))
		}
	}
	apiserver.Delete(t.Cluster, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", node)}}, nil)
	t.free[node], t.lost = 0, t.lost+1
}
