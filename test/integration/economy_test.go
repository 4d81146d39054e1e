package integration

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// The source's API server labels a pod with its virtual node's region when it binds it.
func TestABindingIsNoChangeToPassOn(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one))
	delegate := f.AwaitRunningIn(pod, one)
	if pod.Labels[corev1.LabelTopologyRegion] == "" {
		t.Fatal("the binding added no label")
	}
	f.Edit(f.Source, pod, func() { pod.Labels["changed"] = "yes" })
	f.Await(one, delegate, "has the label", func() error { return fixture.Want(delegate.Labels["changed"] == "yes", "it has %v", delegate.Labels) })
	if chaperon := f.Chaperons(one)[0]; chaperon.Generation != 3 {
		t.Errorf("the chaperon's spec was written %d times, want an offer, a release and one update", chaperon.Generation)
	}
}

func TestABindingIsReportedAlthoughTheKubeletIsSilent(t *testing.T) {
	f := fixture.Alone(t)
	thaw := f.Freeze(one, lab.Kwok)
	pod := f.Submit("pod", fixture.OnlyIn(one))
	f.Await(f.Source, pod, "is bound", func() error { return fixture.Want(pod.Spec.NodeName != "", "it is not") })
	thaw()
	f.AwaitRunningIn(pod, one)
}

func TestATargetThatSaysTooManyRequestsIsNotHammered(t *testing.T) {
	f := fixture.Alone(t)
	name := metav1.ObjectMeta{Name: f.Namespace}
	level := &flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: name, Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
		Type: flowcontrolv1.PriorityLevelEnablementLimited,
		Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: new(int32(0)), BorrowingLimitPercent: new(int32(0)),
			LimitResponse: flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
		},
	}}
	schema := &flowcontrolv1.FlowSchema{ObjectMeta: name, Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: level.Name},
		MatchingPrecedence:         100,
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects: []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: "system:serviceaccounts"}}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
				Verbs: []string{"create"}, APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"podchaperons"}, Namespaces: []string{f.Namespace},
			}},
		}, {
			Subjects:      []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindUser, User: &flowcontrolv1.UserSubject{Name: f.Namespace}}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}, ClusterScope: true}},
		}},
	}}
	f.CreateForNow(one, level)
	f.CreateForNow(one, schema)
	f.Await(one, schema, "is in effect", func() error { return fixture.Want(len(schema.Status.Conditions) > 0, "it has no status") })
	// Even such a level serves one request at a time, so a request whose body never ends takes that seat.
	body, endBody := io.Pipe()
	var holding sync.WaitGroup
	holding.Go(func() {
		one.Clientset.AuthenticationV1().RESTClient().Post().Resource("selfsubjectreviews").SetHeader("Impersonate-User", f.Namespace).Body(body).Do(f.Ctx)
	})
	defer holding.Wait()
	defer endBody.Close()

	read := func(metric string) (count int) {
		line := regexp.MustCompile(`apiserver_flowcontrol_` + metric + `\{flow_schema="` + schema.Name + `".* (\d+)`)
		metrics, err := one.Clientset.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(f.Ctx)
		if f.Must(err); line.Match(metrics) {
			count, _ = strconv.Atoi(string(line.FindSubmatch(metrics)[1]))
		}
		return count
	}
	rejected := func() int { return read("rejected_requests_total") }
	f.Eventually("the seat is taken", func() error { return fixture.Want(read("current_executing_requests") == 1, "it is free") })
	// The API server asks for a pause of at least a second.
	const workers = 8
	began := time.Now()
	var pods []*corev1.Pod
	for i := range 3 * workers {
		pods = append(pods, f.Submit(fmt.Sprint("pod-", i), fixture.OnlyIn(one)))
	}
	f.Eventually("requests are tried again", func() error { return fixture.Want(rejected() > workers, "only %d were refused", rejected()) })
	if count, seconds := rejected(), time.Since(began).Seconds(); float64(count) > workers*(seconds+1) {
		t.Errorf("%d requests were refused in %.1f s", count, seconds)
	}

	f.Delete(one, schema)
	for _, pod := range pods {
		f.AwaitPhase(pod, corev1.PodRunning)
	}
}
