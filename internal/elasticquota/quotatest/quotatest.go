// Package quotatest makes quotas for tests.
package quotatest

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
)

// GPU is the resource that most tests share out.
const GPU = "nvidia.com/gpu"

// GPUs returns so many.
func GPUs(count int64) resources.Amounts { return resources.Amounts{GPU: count} }

// Quota returns a namespace's quota, which is named share.
func Quota(namespace string, least, most resources.Amounts) *elasticquota.ElasticQuota {
	return &elasticquota.ElasticQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "share"},
		Spec:       elasticquota.Spec{Min: least.List(), Max: most.List()},
	}
}

// Rules returns those of some quotas.
func Rules(quotas ...*elasticquota.ElasticQuota) elasticquota.Rules {
	return elasticquota.RulesOf(quotas)
}

// TwoTeams are a and b, which each have a min of 5 GPUs and a max of 8.
func TwoTeams() elasticquota.Rules {
	return Rules(Quota("a", GPUs(5), GPUs(8)), Quota("b", GPUs(5), GPUs(8)))
}
