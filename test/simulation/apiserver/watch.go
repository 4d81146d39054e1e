package apiserver

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// watcher is the body of a watch.
type watcher struct {
	cluster *Cluster
	call    *call
	selects func(client.Object) bool
	// pending is guarded by the network's mutex, and more has a signal when it has grown.
	pending []watch.Event
	more    chan struct{}
	closed  <-chan struct{}
	close   context.CancelFunc

	encoder *restwatch.Encoder
	encoded bytes.Buffer
}

func (c *Cluster) watch(r *call) (*http.Response, error) {
	selects, err := r.selector()
	if err != nil {
		return failure(err)
	}
	w, format := &watcher{cluster: c, call: r, selects: selects, more: make(chan struct{}, 1)}, r.format()
	query := r.URL.Query()
	streamsList, version := query.Get("sendInitialEvents") == "true", query.Get("resourceVersion")
	if streamsList || version == "" {
		for _, object := range c.objects[r.kind] {
			w.tell(nil, object, 0)
		}
	}
	if streamsList {
		end := r.kind.empty()
		end.GetObjectKind().SetGroupVersionKind(r.kind.GroupVersionKind)
		end.SetResourceVersion(strconv.FormatUint(c.network.version, 10))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		w.pending = append(w.pending, watch.Event{Type: watch.Bookmark, Object: end})
	} else if from, _ := strconv.ParseUint(version, 10, 64); version != "" && from < c.changedAt[r.kind] {
		return failure(apierrors.NewResourceExpired("no history is kept"))
	}
	ctx, cancel := context.WithCancel(r.Context())
	w.closed, w.close = ctx.Done(), cancel
	stream := format.StreamSerializer
	w.encoder = restwatch.NewEncoder(streaming.NewEncoder(stream.NewFrameWriter(&w.encoded), stream.Serializer), format.Serializer)
	c.watchers[r.kind] = c.watchers[r.kind].Union(sets.New(w))
	return respond(http.StatusOK, format.MediaType, w), nil
}

func (w *watcher) tell(before, after client.Object, version uint64) {
	switch was, is := w.selects(before), w.selects(after); {
	case was && is:
		w.pending = append(w.pending, watch.Event{Type: watch.Modified, Object: after})
	case is:
		w.pending = append(w.pending, watch.Event{Type: watch.Added, Object: after})
	case was:
		last := clone(before)
		last.SetResourceVersion(strconv.FormatUint(version, 10))
		w.pending = append(w.pending, watch.Event{Type: watch.Deleted, Object: last})
	}
	signal(w.more)
}

func (w *watcher) Read(p []byte) (int, error) {
	for {
		for _, event := range w.take() {
			if err := w.encoder.Encode(&watch.Event{Type: event.Type, Object: w.call.present(event.Object)}); err != nil {
				return 0, err
			}
		}
		if w.encoded.Len() > 0 {
			return w.encoded.Read(p)
		}
		select {
		case <-w.more:
		case <-w.closed:
			return 0, io.EOF
		}
	}
}

func (w *watcher) take() (events []watch.Event) {
	w.cluster.network.mu.Lock()
	defer w.cluster.network.mu.Unlock()
	events, w.pending = w.pending, nil
	return events
}

func (w *watcher) Close() error {
	w.close()
	w.cluster.network.mu.Lock()
	defer w.cluster.network.mu.Unlock()
	w.cluster.watchers[w.call.kind].Delete(w)
	return nil
}
