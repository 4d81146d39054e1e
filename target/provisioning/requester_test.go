package provisioning

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// cluster stores requests by name, and forgets their templates.
type cluster struct {
	client.Client
	t         *testing.T
	requester *Requester
	requests  map[string]*unstructured.Unstructured
	reads     int
	// failure is the answer to every call, and refusal that to a create.
	failure, refusal error
}

func inCluster(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, requests: map[string]*unstructured.Unstructured{}}
		c.requester = New(c, c)
		test(c)
	})
}

func (c *cluster) find(name string) error {
	if c.failure == nil && c.requests[name] == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return c.failure
}

func (c *cluster) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	c.reads++
	err := c.find(key.Name)
	if err == nil {
		c.requests[key.Name].DeepCopyInto(object.(*unstructured.Unstructured))
	}
	return err
}

func (c *cluster) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	if request, is := object.(*unstructured.Unstructured); is && c.refusal == nil {
		request.SetCreationTimestamp(metav1.Now())
		c.requests[request.GetName()] = request.DeepCopy()
	}
	return c.refusal
}

func (c *cluster) Delete(_ context.Context, object client.Object, _ ...client.DeleteOption) error {
	err := c.find(object.GetName())
	if err == nil {
		delete(c.requests, object.GetName())
	}
	return err
}

// says sets the conditions of the request named a, and waits until they are read.
func (c *cluster) says(conditions string) {
	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&struct {
		Conditions []metav1.Condition `json:"conditions"`
	}{conditionsOf(conditions)})
	if err != nil {
		c.t.Fatal(err)
	}
	c.requests["a"].Object["status"] = status
	time.Sleep(Poll + time.Second)
}

func whole() ([]*corev1.Pod, bool)     { return podsWithGPUs(8, 8), true }
func partial() ([]*corev1.Pod, bool)   { return nil, true }
func goneAhead() ([]*corev1.Pod, bool) { return nil, false }

func (c *cluster) expect(name string, members func() ([]*corev1.Pod, bool), want string, requests int) {
	c.t.Helper()
	answer, err := c.requester.Ask(c.t.Context(), types.NamespacedName{Namespace: "team", Name: name}, members)
	got := describe(answer)
	if err != nil {
		got = "error"
	}
	if got != want || len(c.requests) != requests {
		c.t.Errorf("%s: got %q (%v) and %d requests, want %q and %d", name, got, err, len(c.requests), want, requests)
	}
}

func (c *cluster) cancel() {
	c.t.Helper()
	if err := c.requester.Cancel(c.t.Context(), types.NamespacedName{Namespace: "team", Name: "a"}); err != nil {
		c.t.Error(err)
	}
}

func TestAGroupWaitsUntilItsNodesAreOrdered(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.expect("a", partial, "gathers", 0)
		time.Sleep(time.Second)
		c.expect("a", whole, "Scaling", 1)
		c.says("Accepted=True Provisioned=False")
		c.expect("a", whole, "Cannot", 1)
		c.says("Accepted=True Provisioned=True")
		c.expect("a", whole, "uses a", 1)
		time.Sleep(time.Minute)
		c.expect("a", goneAhead, "uses a", 1)
	})
}

func TestNothingIsAskedForAGroupThatHasGoneAhead(t *testing.T) {
	inCluster(t, func(c *cluster) { c.expect("a", goneAhead, "goes alone", 0) })
}

func TestAGroupsPodsShareARead(t *testing.T) {
	for want, members := range map[string]func() ([]*corev1.Pod, bool){"gathers": partial, "Scaling": whole} {
		inCluster(t, func(c *cluster) {
			for range 10 {
				c.expect("a", members, want, map[string]int{"Scaling": 1}[want])
			}
			if c.reads != 1 {
				c.t.Errorf("%s: %d reads", want, c.reads)
			}
		})
	}
}

func TestAFailedRequestIsMadeAgain(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.expect("a", whole, "Scaling", 1)
		c.says("Failed=True")
		c.expect("a", whole, "Cannot", 1)
		time.Sleep(retryAfter)
		c.expect("a", whole, "Cannot", 0)
		time.Sleep(2 * Poll)
		c.expect("a", whole, "Scaling", 1)
	})
}

func TestAnIgnoredRequestSparesLaterGroupsTheWait(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.expect("a", whole, "Scaling", 1)
		time.Sleep(acceptance)
		c.expect("a", whole, "goes alone", 0)
		c.expect("b", whole, "goes alone", 0)
		time.Sleep(ignoredFor)
		c.expect("c", whole, "Scaling", 1)
	})
}

func TestPodsRunWhereRequestsAreNotServed(t *testing.T) {
	for _, failure := range []error{&meta.NoKindMatchError{}, apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("no"))} {
		inCluster(t, func(c *cluster) {
			c.failure = failure
			c.expect("a", whole, "goes alone", 0)
			c.cancel()
		})
	}
}

// Its pods would otherwise be released, and the autoscaler would buy nodes for some of them.
func TestAGroupThatWaitsIsNotLetGoByAMishap(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.expect("a", whole, "Scaling", 1)
		c.says("Accepted=True Provisioned=False")
		c.refusal = apierrors.NewForbidden(schema.GroupResource{}, "b", errors.New("exceeded quota"))
		c.expect("b", whole, "goes alone", 1)
		c.expect("a", whole, "Cannot", 1)

		time.Sleep(2 * unservedFor)
		c.failure = apierrors.NewInternalError(errors.New("etcd has no leader"))
		c.expect("a", whole, "error", 1)
		c.failure = nil
		c.expect("a", whole, "Cannot", 1)
	})
}

func TestCancel(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.expect("a", whole, "Scaling", 1)
		c.cancel()
		c.cancel()
		c.expect("a", partial, "gathers", 0)
	})
}
