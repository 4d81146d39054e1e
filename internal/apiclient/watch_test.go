package apiclient

import (
	"errors"
	"io"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestEvents(t *testing.T) {
	stream := newEvents(io.NopCloser(strings.NewReader(`
{"type": "MODIFIED", "object": {"metadata": {"name": "a"}, "status": {"phase": "Held", "PHASE": "Bound"}}}
{"type": "ERROR",
 "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}
{"type": "ADDED", "object": {"metadata"`)), func() runtime.Object { return &v1alpha1.PodChaperon{} })

	kind, object, err := stream.Decode()
	if chaperon, ok := object.(*v1alpha1.PodChaperon); err != nil || kind != watch.Modified || !ok || chaperon.Name != "a" || chaperon.Status.Phase != v1alpha1.ChaperonHeld {
		t.Errorf("got %s, %+v and %v, want the held chaperon", kind, object, err)
	}
	if kind, object, err = stream.Decode(); err != nil || kind != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(object)) {
		t.Errorf("got %s, %+v and %v, want the error that makes an informer list again", kind, object, err)
	}
	if _, _, err = stream.Decode(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v for a stream that was cut", err)
	}
}
