package apiclient

import (
	"context"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	exactjson "sigs.k8s.io/json"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Chaperons feeds an informer with those in a namespace that match a selector. Either may be "".
func (c *Client) Chaperons(namespace, selector string) cache.ListerWatcher {
	return c.listWatch(chaperons, namespace, selector, func() runtime.Object { return &v1alpha1.PodChaperon{} })
}

// Summaries feeds an informer with the cluster's summary.
func (c *Client) Summaries() cache.ListerWatcher {
	return c.listWatch(summaries, metav1.NamespaceAll, "", func() runtime.Object { return &v1alpha1.ClusterSummary{} })
}

func (c *Client) listWatch(resource, namespace, selector string, empty func() runtime.Object) cache.ListerWatcher {
	list := cache.NewFilteredListWatchFromClient(c.rest, resource, namespace, func(options *metav1.ListOptions) { options.LabelSelector = selector })
	return &cache.ListWatch{
		ListWithContextFunc: list.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch, options.LabelSelector = true, selector
			// An API server would compress each event by itself, at great cost and for little gain.
			body, err := c.rest.Get().Namespace(namespace).Resource(resource).VersionedParams(&options, metav1.ParameterCodec).
				SetHeader("Accept-Encoding", "identity").Stream(ctx)
			if utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err) {
				return watch.NewEmptyWatch(), nil // As in client-go: the informer tries again.
			}
			if err != nil {
				return nil, err
			}
			reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
			return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), newEvents(body, empty), reporter), nil
		},
	}
}

// events decodes a watch whose kind is known. client-go would parse each event five
// times, to frame it and to find out its kinds.
type events struct {
	body   io.Closer
	stream exactjson.Decoder
	empty  func() runtime.Object
}

func newEvents(body io.ReadCloser, empty func() runtime.Object) *events {
	return &events{body, exactjson.NewDecoderCaseSensitivePreserveInts(body), empty}
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	event := struct {
		Type   eventType      `json:"type"`
		Object runtime.Object `json:"object"`
	}{Object: e.empty()}
	event.Type.onError = func() { event.Object = &metav1.Status{} }
	err := e.stream.Decode(&event)
	return event.Type.EventType, event.Object, err
}

// eventType lets an event be decoded in one pass. An API server writes it before the object.
type eventType struct {
	watch.EventType
	onError func()
}

func (t *eventType) UnmarshalText(text []byte) error {
	if t.EventType = watch.EventType(text); t.EventType == watch.Error {
		t.onError()
	}
	return nil
}

func (e *events) Close() {
	e.body.Close()
}
