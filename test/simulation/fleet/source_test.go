package fleet

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// source is the cluster in which pods are submitted.
type source struct {
	*apiserver.Cluster
	w *world
	// made counts the pods that have been submitted.
	made       int
	jobs       []*indexedJob
	stopLeader func()
	// namespaces holds that of each pod.
	namespaces map[string]string
}

func newSource(w *world) *source {
	s := &source{Cluster: w.addCluster("source"), w: w, stopLeader: func() {}, namespaces: map[string]string{}}
	s.Admit = func(pod *corev1.Pod) error {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(toleration.Seconds())),
		})
		return election.Elect(pod, []string{names.Proxy})
	}
	return s
}

// lead starts a leader that knows only what is stored.
func (s *source) lead() {
	s.stopLeader()
	s.stopLeader = s.runProxy(flags, func(http.RoundTripper) http.RoundTripper { return s })
}

func (s *source) runProxy(flags operator.Flags, connect transport.WrapperFunc) (stop func()) {
	return s.w.start(s.Cluster, connect, func(ctx context.Context, cluster *operator.Cluster) error {
		return proxy.Lead(ctx, cluster, proxy.Options{Flags: flags, SilenceTimeout: 40 * time.Second, DrainTimeout: 10 * time.Minute, WrapTargets: connect})
	})
}

func (s *source) join(name string) *v1alpha1.ClusterTarget {
	config := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: it, contexts: [{name: it, context: {cluster: it, user: it}}],
clusters: [{name: it, cluster: {server: "https://%s"}}], users: [{name: it, user: {token: none}}]}`, name)
	secret := apiserver.Create(s.Cluster, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: flags.Namespace, Name: name}, Data: map[string][]byte{"config": []byte(config)}})
	return apiserver.Create(s.Cluster, &v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.TargetSpec{
		KubeconfigSecret: &v1alpha1.KubeconfigSecret{Namespace: secret.Namespace, Name: secret.Name, Key: "config"}, GangSchedulerName: gangScheduler,
		ScaleUp: v1alpha1.ScaleUp{Pools: []v1alpha1.DeclaredPool{{Name: "gpu", NodeShape: v1alpha1.NodeShape{Allocatable: gpus(gpusOnNode)}}}},
	}})
}

func inTeam(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// job describes pods to submit. One that has no duration runs for ever.
type job struct {
	pods, gpus int
	urgent     bool
	duration   time.Duration
	gang       bool
	// claims is how many new claims its pods share out among them.
	claims int
	// only is the one target that its pods may use, or "".
	only string
	// scheduler is the one that its pods name, or "".
	scheduler string
	// namespace is for plain pods that are not in the usual one.
	namespace string
}

const urgent, gangScheduler = "urgent", "gangs"

// These tell the models in a target about a pod.
const durationAnnotation, groupAnnotation = "example.com/duration", "example.com/group"

func (j job) template() *corev1.Pod {
	template := &corev1.Pod{Spec: corev1.PodSpec{SchedulerName: j.scheduler, Containers: []corev1.Container{{
		Name: "main", Image: "example.com/main:1", Resources: corev1.ResourceRequirements{Limits: gpus(int64(max(j.gpus, 1)))},
	}}}}
	template.Namespace, template.Annotations = cmp.Or(j.namespace, namespace), map[string]string{v1alpha1.ElectAnnotation: "", durationAnnotation: j.duration.String()}
	if j.duration > 0 {
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if j.urgent {
		template.Spec.PriorityClassName = urgent
	}
	if j.only != "" {
		template.Spec.NodeSelector = map[string]string{v1alpha1.TargetLabel: j.only}
	}
	return template
}

// submit returns the pods' names, which are in the order of their creation.
func (s *source) submit(j job) (created []string) {
	name, template := fmt.Sprint("job-", s.made), j.template()
	if j.gang {
		gang := podgroup.Ref{API: podgroup.Plugins, Namespace: namespace, Name: name}.New()
		gang.Object["spec"] = map[string]any{"minMember": int64(j.pods)}
		apiserver.Create(s.Cluster, gang.Unstructured)
		template.Labels, template.Annotations[groupAnnotation] = map[string]string{podgroup.Label: name}, name
		s.w.groups[name] = &group{size: j.pods, gang: true, spared: true}
	}
	for i := range j.claims {
		apiserver.Create(s.Cluster, &corev1.PersistentVolumeClaim{ObjectMeta: inTeam(fmt.Sprint(name, "-", i))})
	}
	for i := range j.pods {
		pod := template.DeepCopy()
		if j.claims > 0 {
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: fmt.Sprint(name, "-", i%j.claims)}
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		}
		created = append(created, s.create(pod))
	}
	return created
}

func (s *source) create(pod *corev1.Pod) (name string) {
	s.made++
	pod.Name = fmt.Sprintf("pod-%05d", s.made)
	s.namespaces[pod.Name] = pod.Namespace
	return apiserver.Create(s.Cluster, pod).Name
}

func (s *source) podNamed(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespaces[name], Name: name}}
}

func (s *source) remove(pods ...string) {
	for _, name := range pods {
		apiserver.Delete(s.Cluster, s.podNamed(name), nil)
	}
}

// pod returns nil if there is none.
func (s *source) pod(name string) *corev1.Pod {
	pod, _ := apiserver.Get(s.Cluster, s.podNamed(name))
	return pod
}

func (s *source) message(pod string) string {
	return ptr.Deref(podstatus.Condition(&s.pod(pod).Status, corev1.PodScheduled), corev1.PodCondition{}).Message
}

// describe tells what the first pending pods wait for.
func (s *source) describe() string {
	var lines []string
	for i := 1; i <= s.made && len(lines) < 12; i++ {
		if pod := s.pod(fmt.Sprintf("pod-%05d", i)); protocol.Pending(pod) {
			lines = append(lines, fmt.Sprintf("%s, priority %d, %d GPUs: %s", pod.Name, *pod.Spec.Priority, gpusOf(pod), s.message(pod.Name)))
		}
	}
	return strings.Join(lines, "\n")
}
