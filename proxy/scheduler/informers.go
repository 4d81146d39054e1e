package scheduler

import (
	"context"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// omitUnusedResources gives upstream empty caches of the kinds that it watches
// whatever its plugins are. They say nothing of a virtual node, we should need
// no permission for them, and an older cluster does not serve them.
func omitUnusedResources(factory informers.SharedInformerFactory) {
	for _, kind := range []runtime.Object{
		&resourcev1.ResourceClaim{}, &resourcev1.ResourceSlice{}, &resourcev1.DeviceClass{}, &resourcev1.DeviceTaintRule{},
		&storagev1.CSINode{},
	} {
		factory.InformerFor(kind, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(&nothing{cache.ListWatch{
				ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
					return &metav1.List{}, nil
				},
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
					return watch.NewFake(), nil
				},
			}}, kind, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		})
	}
}

type nothing struct {
	cache.ListWatch
}

// IsWatchListSemanticsUnSupported makes the informer list, and not wait for the
// end of a stream.
func (*nothing) IsWatchListSemanticsUnSupported() bool { return true }
