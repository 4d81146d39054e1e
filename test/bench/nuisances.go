package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func inTeam(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: team, Name: name}
}

func (r *rig) besideEndlessBody(ctx context.Context) error {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		part := []byte(strings.Repeat(" ", 1<<20))
		// It ends far past the limit, so that a proxy with none fails the benchmark and not the machine.
		for range 256 {
			if _, err := w.Write(part); err != nil {
				return
			}
		}
	}))
	defer server.Close()
	defer server.CloseClientConnections()
	authority, err := cert.EncodeCertificates(server.Certificate())
	if err != nil {
		return err
	}
	kubeconfig := fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: it, contexts: [{name: it, context: {cluster: it, user: it}}],
clusters: [{name: it, cluster: {server: %q, certificate-authority-data: %q}}], users: [{name: it, user: {token: none}}]}`, server.URL, base64.StdEncoding.EncodeToString(authority))
	if err := create(ctx, r.Source, &corev1.Secret{ObjectMeta: inTeam("endless"), Data: map[string][]byte{"config": kubeconfig}}); err != nil {
		return err
	}
	before, err := r.memory(ctx)
	if err != nil {
		return err
	}
	spec := v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Name: "endless"}}
	if err := r.beside(ctx, "a Target that sends an endless body", r.teamTarget(ctx, spec, fleet.ReasonResponseTooLarge)); err != nil {
		return err
	}
	after, err := r.memory(ctx)
	if err == nil {
		r.note("What that adds to the proxy's peak resident memory, MB", series{after.peak - before.peak})
	}
	return err
}

func (r *rig) besideCostlyRegexp(ctx context.Context) error {
	// With no Secret it is reconciled every second.
	spec := v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Name: "missing"}, ExcludedLabelsRegexp: "(?:" + strings.Repeat(".?", 500) + "){1000}"}
	if err := r.refuses(ctx, &v1alpha1.Target{ObjectMeta: inTeam("costly"), Spec: spec}, "cheap to compile"); err != nil {
		return err
	}
	spec.ExcludedLabelsRegexp = strings.Repeat(".{0,99}", 8) + strings.Repeat(".?", 484)
	return r.beside(ctx, "the costliest excludedLabelsRegexp", r.teamTarget(ctx, spec, fleet.ReasonSecretNotFound))
}

// teamTarget is the nuisance of a Target, from its creation until a while after it is not Ready for a reason.
func (r *rig) teamTarget(ctx context.Context, spec v1alpha1.TargetSpec, reason string) nuisance {
	return func(measure func(func() error) error) error {
		target := &v1alpha1.Target{ObjectMeta: inTeam("own"), Spec: spec}
		reload := func(ctx context.Context) error {
			return r.Source.Client.Get(ctx, client.ObjectKeyFromObject(target), target)
		}
		err := measure(func() error {
			if err := r.Source.Client.Create(ctx, target); err != nil {
				return err
			}
			return cmp.Or(lab.WaitFor(ctx, "the Target to say "+reason, func(ctx context.Context) error {
				err := reload(ctx)
				ready := meta.FindStatusCondition(target.Status.Conditions, v1alpha1.ConditionReady)
				return cmp.Or(err, fixture.Want(ready != nil && ready.Reason == reason, "it says %+v", ready))
			}), sleep(ctx, r.rest/4))
		})
		if err := cmp.Or(err, r.Source.Client.Delete(ctx, target)); err != nil {
			return err
		}
		return lab.WaitFor(ctx, "the Target to go", func(ctx context.Context) error {
			return fixture.Want(apierrors.IsNotFound(reload(ctx)), "it is still there")
		})
	}
}

func (r *rig) besideLargeSelector(ctx context.Context) error {
	policy := func(expressions, valuesInEach int) *v1alpha1.PlacementPolicy {
		selector := &metav1.LabelSelector{}
		for i := range expressions {
			expression := metav1.LabelSelectorRequirement{Key: fmt.Sprint("k", i), Operator: metav1.LabelSelectorOpDoesNotExist}
			for v := range valuesInEach {
				expression.Operator, expression.Values = metav1.LabelSelectorOpNotIn, append(expression.Values, fmt.Sprint("v", v))
			}
			selector.MatchExpressions = append(selector.MatchExpressions, expression)
		}
		return &v1alpha1.PlacementPolicy{ObjectMeta: inTeam("large"), Spec: v1alpha1.PlacementPolicySpec{Tiers: []v1alpha1.Tier{{Name: "all", TargetSelector: selector}}}}
	}
	if err := r.refuses(ctx, policy(20_000, 0), "at most 64"); err != nil {
		return err
	}
	largest := policy(64, 16)
	if err := create(ctx, r.Source, largest); err != nil {
		return err
	}
	return cmp.Or(r.beside(ctx, fmt.Sprintf("%d pods in turn, under the largest targetSelector", r.selected), r.teamStream(ctx, r.selected, nil)), r.Source.Client.Delete(ctx, largest))
}

func (r *rig) besideLargePods(ctx context.Context) error {
	of := func(kilobytes int) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.Containers[0].Args = []string{strings.Repeat("x", kilobytes*1000)} }
	}
	tooLarge := newPod(100, 128)
	tooLarge.ObjectMeta = metav1.ObjectMeta{Namespace: team, Name: "too-large", Annotations: map[string]string{v1alpha1.ElectAnnotation: ""}}
	of(1000)(tooLarge)
	if err := r.refuses(ctx, tooLarge, "too large"); err != nil {
		return err
	}
	if err := r.beside(ctx, fmt.Sprintf("%d pods of 500 KB in turn", r.large), r.teamStream(ctx, r.large, of(500))); err != nil {
		return err
	}
	if err := r.beside(ctx, fmt.Sprintf("%d pods of 500 KB at once", r.large), r.teamPods(ctx, r.large, of(500))); err != nil {
		return err
	}
	var seconds series
	for _, kilobytes := range []int{500, 50} {
		cpu, err := r.cpuDuring(func() error { return r.runTeam(ctx, r.large, of(kilobytes)) })
		if err := cmp.Or(err, r.removePods(ctx, team)); err != nil {
			return err
		}
		seconds = append(seconds, cpu.total().Seconds())
	}
	r.check("All CPU time for those ÷ that for pods of 50 KB", series{seconds[0] / seconds[1]}, atMost(10))
	return nil
}

func (r *rig) besideSharedConfigMaps(ctx context.Context) error {
	r.Targets[0].Link.Delay(slowLink)
	defer r.Targets[0].Link.Delay(0)
	run := 0
	return r.beside(ctx, fmt.Sprintf("%d pods that share %d ConfigMaps, over a link of %s", r.sharing, r.configMaps, slowLink), func(measure func(func() error) error) error {
		// New ones for each run, so that none has a copy yet.
		run++
		shared := make([]corev1.EnvFromSource, r.configMaps)
		err := inParallel(ctx, len(shared), func(ctx context.Context, i int) error {
			name := fmt.Sprint("shared-", run, "-", i)
			shared[i].ConfigMapRef = &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
			return create(ctx, r.Source, &corev1.ConfigMap{ObjectMeta: inTeam(name), Data: map[string]string{"KEY": "value"}})
		})
		if err != nil {
			return err
		}
		return r.teamPods(ctx, r.sharing, func(pod *corev1.Pod) { pod.Spec.Containers[0].EnvFrom = shared })(measure)
	})
}
