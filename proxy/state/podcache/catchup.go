package podcache

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
)

const (
	catchUpPoll = 5 * time.Millisecond
	// catchUpTimeout ends the wait for a version that a restored API server will not send.
	catchUpTimeout = time.Minute
)

// CatchUp returns once the cache shows every pod as it was at the time of the call, or later.
func (c *Cache) CatchUp(ctx context.Context, source metadata.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	pods, err := source.Resource(corev1.SchemeGroupVersion.WithResource("pods")).List(ctx, metav1.ListOptions{})
	if err != nil || len(pods.Items) == 0 {
		return err
	}
	// The list's own version counts writes of any kind, which a watch of pods hears of only once a minute.
	newest := pods.Items[0].ResourceVersion
	for i := range pods.Items {
		if order, _ := resourceversion.CompareResourceVersion(pods.Items[i].ResourceVersion, newest); order > 0 {
			newest = pods.Items[i].ResourceVersion
		}
	}
	return wait.PollUntilContextCancel(ctx, catchUpPoll, true, func(context.Context) (bool, error) {
		order, err := resourceversion.CompareResourceVersion(c.Proxies.GetStore().LastStoreSyncResourceVersion(), newest)
		return order >= 0, err
	})
}
