package podgroup

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/worker"
)

// gather lets one write serve a burst of changes.
const gather = 200 * time.Millisecond

// tally is the status of a group of scheduler-plugins.
type tally struct {
	Phase     string `json:"phase"`
	Running   int    `json:"running"`
	Succeeded int    `json:"succeeded"`
	Failed    int    `json:"failed"`
}

func tallyOf(pods []*corev1.Pod, minMember int) tally {
	var t tally
	for _, pod := range pods {
		switch pod.Status.Phase {
		case corev1.PodRunning:
			t.Running++
		case corev1.PodSucceeded:
			t.Succeeded++
		case corev1.PodFailed:
			t.Failed++
		default:
		}
	}
	switch unfinished := len(pods) - t.Succeeded - t.Failed; {
	case t.Succeeded >= minMember:
		t.Phase = "Finished"
	case t.Running+t.Succeeded >= minMember:
		t.Phase = "Running"
	case t.Failed > 0 && unfinished == 0:
		t.Phase = "Failed"
	case unfinished >= minMember:
		t.Phase = "Scheduling"
	default:
		t.Phase = "Pending"
	}
	return t
}

// statusPatch returns the merge patch that brings a group's status up to date, or nil.
func statusPatch(group Group, pods []*corev1.Pod) ([]byte, error) {
	if group.Ref().API == Native {
		return nativeStatusPatch(group, pods)
	}
	var object struct {
		Status tally `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(group.Object, &object); err != nil {
		return nil, err
	}
	before := object.Status
	if object.Status = tallyOf(pods, group.MinMember()); object.Status == before {
		return nil, nil
	}
	return json.Marshal(object)
}

func nativeStatusPatch(group Group, pods []*corev1.Pod) ([]byte, error) {
	var object struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status schedulingv1beta1.PodGroupStatus `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(group.Object, &object); err != nil {
		return nil, err
	}
	bound := 0
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			bound++
		}
	}
	scheduled := metav1.Condition{Type: schedulingv1beta1.PodGroupInitiallyScheduled, Status: metav1.ConditionTrue, Reason: "Scheduled"}
	if bound < group.MinMember() || !meta.SetStatusCondition(&object.Status.Conditions, scheduled) {
		return nil, nil
	}
	return json.Marshal(object)
}

// StatusKeeper keeps the status of groups current.
type StatusKeeper struct {
	groups  *Cache
	members Members
	counted func([]*corev1.Pod) bool
	queue   *worker.Queue[Ref]
}

// NewStatusKeeper returns a keeper for the groups whose pods pass a test. It does
// not answer a change of status, so it cannot get into a loop with another controller.
func NewStatusKeeper(groups *Cache, members Members, counted func([]*corev1.Pod) bool) *StatusKeeper {
	k := &StatusKeeper{groups: groups, members: members, counted: counted, queue: worker.NewQueue[Ref]("pod group statuses")}
	groups.Observe(func(before, after Group) {
		if after.Exists() && (!before.Exists() || before.GetGeneration() != after.GetGeneration()) && len(members.Of(after.Ref())) > 0 {
			k.queue.Add(after.Ref())
		}
	})
	return k
}

// Start works until ctx ends.
func (k *StatusKeeper) Start(ctx context.Context) error {
	err := k.members.Observe(func(ref Ref, before, after *corev1.Pod) {
		if before == nil || after == nil || before.Status.Phase != after.Status.Phase || before.Spec.NodeName != after.Spec.NodeName {
			k.queue.AddAfter(ref, gather)
		}
	})
	if err != nil && ctx.Err() == nil {
		return err
	}
	k.queue.Run(ctx, 1, k.sync)
	return nil
}

func (k *StatusKeeper) sync(ctx context.Context, ref Ref) error {
	pods := k.members.Of(ref)
	if !k.counted(pods) {
		return nil
	}
	if cached, _ := k.groups.Get(ref); !cached.Exists() {
		return nil // Its coming brings another pass.
	}
	// The cache may be behind our own last write, which brings no further pass.
	live, err := k.groups.Client(ref).Get(ctx, ref.Name, metav1.GetOptions{})
	var patch []byte
	if err == nil {
		patch, err = statusPatch(Group{live}, pods)
	}
	if patch != nil {
		_, err = k.groups.Client(ref).Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
