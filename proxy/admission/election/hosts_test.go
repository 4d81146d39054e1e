package election

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestASpecThatNamesAVirtualNodeChoosesItsCluster(t *testing.T) {
	const (
		terms   = `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}`
		byLabel = `{key: kubernetes.io/hostname, operator: In, values: [outrigger-a]}`
		spot    = `{key: spot, operator: Exists}`
	)
	for name, tc := range map[string]struct {
		written, delegate string
		chooses           bool
	}{
		"a selector":                     {`nodeSelector: {kubernetes.io/hostname: outrigger-a, disk: ssd}`, `nodeSelector: {disk: ssd}`, true},
		"a real node with a like name":   {`nodeSelector: {kubernetes.io/hostname: outrigger-worker}`, ``, false},
		"an affinity by field":           {fmt.Sprintf(terms, `{matchFields: [{key: metadata.name, operator: In, values: [outrigger-a]}]}`), `{}`, true},
		"an affinity that asks for more": {fmt.Sprintf(terms, `{matchExpressions: [`+byLabel+`, `+spot+`]}`), fmt.Sprintf(terms, `{matchExpressions: [`+spot+`]}`), true},
		"one alternative of two":         {fmt.Sprintf(terms, `{matchExpressions: [`+byLabel+`]}, {matchExpressions: [`+spot+`]}`), ``, false},
	} {
		t.Run(name, func(t *testing.T) {
			var written, want corev1.Pod
			if tc.delegate == "" {
				tc.delegate = tc.written
			}
			err := errors.Join(yaml.UnmarshalStrict([]byte(tc.written), &written.Spec), yaml.UnmarshalStrict([]byte(tc.delegate), &want.Spec))
			pod := written.DeepCopy()
			// The API server may call the webhook twice.
			for range 2 {
				err = errors.Join(err, Elect(pod, []string{"proxy"}), ChooseHosts(pod, func(node string) bool { return node != "outrigger-worker" }))
			}
			for node, allowed := range map[string]bool{"outrigger-a": true, "outrigger-b": !tc.chooses} {
				matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{
					Name: node, Labels: map[string]string{v1alpha1.VirtualNodeLabel: "true", corev1.LabelHostname: node},
				}})
				expect(t, node, allowed, matches)
			}

			applied := pod.DeepCopy()
			applied.Spec.NodeSelector, applied.Spec.Affinity = written.Spec.NodeSelector, written.Spec.Affinity
			err = errors.Join(err, Amend(pod, applied))
			expect(t, "the pod, applied again", pod.Spec, applied.Spec)

			if err := errors.Join(err, Restore(pod)); err != nil {
				t.Fatal(err)
			}
			expect(t, "the delegate's constraints are as wanted", true, equal(constraintsOf(&want.Spec), constraintsOf(&pod.Spec)))
		})
	}
}

func TestWhatChoosesAVirtualNode(t *testing.T) {
	const (
		follower = `metadata: {labels: {jobset.sigs.k8s.io/job-key: a}, annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack, batch.kubernetes.io/job-completion-index: "1"}}`
		virtual  = v1alpha1.VirtualNodeLabel + "=true"
	)
	for name, tc := range map[string]struct {
		written string
		// added is what a queue puts in the nodeSelector of the gated proxy pod.
		added                      labels.Set
		onProxy, chooses, delegate string
	}{
		"a flavor's labels are for the target": {`{}`, labels.Set{"site": "onprem"}, virtual + ",site=onprem", virtual, "site=onprem"},
		"target-constraints still choose": {
			`metadata: {annotations: {outrigger.dev/target-constraints: "nodeSelector: {tier: a}"}}`, labels.Set{"site": "onprem"},
			virtual + ",site=onprem,tier=a", virtual + ",tier=a", "site=onprem",
		},
		"only JobSet reads a follower's topology": {`{` + follower + `, spec: {nodeSelector: {rack: outrigger-a, disk: ssd}}}`, nil, virtual + ",rack=outrigger-a", virtual, "disk=ssd"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{}
			err := yaml.UnmarshalStrict([]byte(tc.written), pod)
			for range 2 {
				err = errors.Join(err, Elect(pod, []string{"proxy"}), ChooseHosts(pod, func(string) bool { return true }))
			}
			pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, tc.added)
			expect(t, "what chooses", tc.chooses, labels.FormatLabels(ForVirtualNodes(pod).Spec.NodeSelector))
			expect(t, "the proxy pod's selector", tc.onProxy, labels.FormatLabels(pod.Spec.NodeSelector))
			if err := errors.Join(err, Restore(pod)); err != nil {
				t.Fatal(err)
			}
			expect(t, "the delegate's", tc.delegate, labels.FormatLabels(pod.Spec.NodeSelector))
		})
	}
}
