package podgroup

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

const byGroup = "podGroup"

// Members finds the pods of a group.
type Members struct {
	pods cache.SharedIndexInformer
}

// IndexMembers prepares an informer of pods that has not been started.
func IndexMembers(pods cache.SharedIndexInformer) (Members, error) {
	return Members{pods}, pods.AddIndexers(cache.Indexers{byGroup: func(obj any) ([]string, error) {
		if ref, ok := Of(obj.(*corev1.Pod)); ok {
			return []string{fmt.Sprint(ref)}, nil
		}
		return nil, nil
	}})
}

// Of returns a group's pods, in no order.
func (m Members) Of(ref Ref) []*corev1.Pod {
	// The only error is an index that does not exist.
	objects, _ := m.pods.GetIndexer().ByIndex(byGroup, fmt.Sprint(ref))
	pods := make([]*corev1.Pod, len(objects))
	for i, obj := range objects {
		pods[i] = obj.(*corev1.Pod)
	}
	return pods
}

// Observe calls observer for each change of a member. Before is nil for one that
// joins the group, and after for one that leaves it.
func (m Members) Observe(observer func(ref Ref, before, after *corev1.Pod)) error {
	changed := func(oldObj, newObj any) {
		before, was := memberIn(oldObj)
		after, is := memberIn(newObj)
		if was == is && after != nil {
			observer(is, before, after)
			return
		}
		if before != nil {
			observer(was, before, nil)
		}
		if after != nil {
			observer(is, nil, after)
		}
	}
	_, err := m.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(nil, obj) },
		UpdateFunc: changed,
		DeleteFunc: func(obj any) { changed(obj, nil) },
	})
	return err
}

func memberIn(obj any) (*corev1.Pod, Ref) {
	if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = unknown.Obj
	}
	if pod, ok := obj.(*corev1.Pod); ok {
		if ref, member := Of(pod); member {
			return pod, ref
		}
	}
	return nil, Ref{}
}
