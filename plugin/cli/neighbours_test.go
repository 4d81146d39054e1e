package cli

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestHarmToNeighboursIsNamed(t *testing.T) {
	virtual := []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "outrigger-a"}}}
	var pods []corev1.Pod
	var services []corev1.Service
	err := errors.Join(yaml.UnmarshalStrict([]byte(`
- {metadata: {name: plain}}
- {metadata: {name: strayed}, spec: {nodeName: outrigger-a}}
- {metadata: {name: elected, annotations: {outrigger.dev/elected: "{}"}}, spec: {nodeName: outrigger-a}}
- {metadata: {name: spread}, spec: {topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}}
- {metadata: {name: claiming}, spec: {resourceClaims: [{resourceClaimName: gpu}]}}
- {metadata: {name: elsewhere, namespace: other}, spec: {resourceClaims: [{resourceClaimName: gpu}]}}
- {metadata: {name: soft}, spec: {topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]}}
`), &pods), yaml.UnmarshalStrict([]byte(`
- {metadata: {name: plain}}
- {metadata: {name: hinted, annotations: {service.kubernetes.io/topology-mode: Auto}}}
`), &services))
	if err != nil {
		t.Fatal(err)
	}
	var named []string
	standIns := []resourcev1.ResourceClaim{{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}}
	for _, check := range slices.Concat(judgeLocalPods(virtual, pods), judgeStandIns(standIns, pods), judgeHints(virtual, services)) {
		named = append(named, strings.Fields(check.Detail)[1])
	}
	if want := []string{"/spread", "/strayed", "/claiming", "/hinted"}; !slices.Equal(named, want) {
		t.Errorf("got %v, want %v", named, want)
	}
	if checks := slices.Concat(judgeLocalPods(nil, pods), judgeHints(nil, services)); len(checks) > 0 {
		t.Errorf("with no virtual node: %v", checks)
	}
}
