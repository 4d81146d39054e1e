package capacity

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
)

const (
	// publishDelay lets one write serve a burst of pods.
	publishDelay = time.Second
	// A burst in many namespaces gets only so many writes, which leaves the API server to the bindings.
	writesPerSecond, writesAtOnce = 4, 10
)

// usedPatch returns the merge patch that brings status.used up to date, or nil. Each resource that
// the quota names is listed, also at 0.
func usedPatch(quota *elasticquota.ElasticQuota, bound resources.Amounts) ([]byte, error) {
	used := resources.Amounts{}
	for _, bounds := range []corev1.ResourceList{quota.Spec.Min, quota.Spec.Max} {
		for name := range bounds {
			used[name] = 0
		}
	}
	maps.Copy(used, bound)
	if maps.Equal(used, resources.AmountsOf(quota.Status.Used)) {
		return nil, nil
	}
	var patch struct {
		Status struct {
			Used map[corev1.ResourceName]*resource.Quantity `json:"used"`
		} `json:"status"`
	}
	patch.Status.Used = map[corev1.ResourceName]*resource.Quantity{}
	for name := range quota.Status.Used {
		patch.Status.Used[name] = nil
	}
	for name, quantity := range used.List() {
		patch.Status.Used[name] = &quantity
	}
	return json.Marshal(patch)
}

// publish writes the status of a namespace's quotas. Each write comes back as a change, which checks it again.
func (q *Quotas) publish(ctx context.Context, namespace string) (errs error) {
	q.mu.Lock()
	bound, counts := maps.Clone(q.ledger.bound[namespace]), q.currentRules().QuotaOf(namespace)
	q.mu.Unlock()
	for _, quota := range q.objects.List() {
		if quota.Namespace != namespace {
			continue
		}
		if quota.Name != counts {
			klog.FromContext(ctx).Info("An ElasticQuota is ignored, as its namespace has an older one: delete one of them", "quota", klog.KObj(quota), "older", counts)
		}
		patch, err := usedPatch(quota, bound)
		if patch != nil {
			_, err = q.objects.Client().Namespace(namespace).Patch(ctx, quota.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			// To wait after the write keeps the next one's figures fresh.
			q.writes.Accept()
		}
		errs = errors.Join(errs, client.IgnoreNotFound(err))
	}
	return errs
}
