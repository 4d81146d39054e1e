package summary

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// sharesOf lists as many shares as the bounds allow. A pod whose share is left out still gets it, once it is offered here.
func sharesOf(cluster types.UID, quotas []*elasticquota.ElasticQuota, free map[corev1.ResourceName]int64) []v1alpha1.QuotaShare {
	var shares []v1alpha1.QuotaShare
	for namespace, share := range elasticquota.RulesOf(quotas).Shares(elasticquota.UsageIn(quotas), free) {
		shares = append(shares, v1alpha1.QuotaShare{Key: names.ShareKey(cluster, namespace), Resources: share.List()})
	}
	slices.SortFunc(shares, func(a, b v1alpha1.QuotaShare) int { return cmp.Compare(a.Key, b.Key) })
	shares = shares[:min(len(shares), maxShares)]
	for sizes.Of(shares) > maxListBytes {
		shares = shares[:len(shares)/2]
	}
	return shares
}
