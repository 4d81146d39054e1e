package join

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Plan returns what a join makes in each cluster, but for the kubeconfig, so no object
// holds a credential. A join after they are applied adds just that.
func Plan(ctx context.Context, opts Options) (source, target []client.Object, err error) {
	if err := opts.validate(); err != nil {
		return nil, nil, err
	}
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	j := &joiner{Options: opts}
	if err := j.connect(ctx); err != nil {
		return nil, nil, err
	}
	if _, err := j.existingTarget(ctx); err != nil {
		return nil, nil, err
	}
	kind := func(apiVersion, name string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: apiVersion, Kind: name}
	}
	ours := v1alpha1.GroupVersion.String()
	clusterTarget := &v1alpha1.ClusterTarget{TypeMeta: kind(ours, "ClusterTarget"), ObjectMeta: metav1.ObjectMeta{Name: j.Name}}
	clusterTarget.Spec.GangSchedulerName = j.gangScheduler
	j.label(&clusterTarget.Spec)
	if j.source.id == j.target.id {
		access{}.applyTo(clusterTarget)
		return []client.Object{clusterTarget}, nil, nil
	}
	access{secret: j.declaredSecret(), asked: override{j.Server, j.TLSServerName}}.applyTo(clusterTarget)
	account := j.account()
	return []client.Object{clusterTarget}, []client.Object{
		&corev1.ServiceAccount{TypeMeta: kind("v1", "ServiceAccount"), ObjectMeta: managed(account.Namespace, account.Name)},
		&v1alpha1.ClusterSource{TypeMeta: kind(ours, "ClusterSource"), ObjectMeta: managed("", account.Name), Spec: v1alpha1.ClusterSourceSpec{ServiceAccount: &account}},
	}, nil
}
