package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Explanation is the report of `explain`.
type Explanation struct {
	Pod   string          `json:"pod"`
	Phase corev1.PodPhase `json:"phase"`
	// Summary is where the pod is, or what it waits for.
	Summary string `json:"summary"`
	// Deleted is set for a pod that has yet to stop.
	Deleted bool `json:"deleted,omitempty"`
	// Target, Node and Delegate are set once a target has the pod.
	Target   string `json:"target,omitempty"`
	Node     string `json:"node,omitempty"`
	Delegate string `json:"delegate,omitempty"`
	// Policy and Tier are those by which the pod was placed, or waits.
	Policy string `json:"policy,omitempty"`
	Tier   string `json:"tier,omitempty"`
	// ClusterPolicy is, for a pod that waits, a ClusterPlacementPolicy of its namespace: the one that gives the tiers, if any does.
	ClusterPolicy string `json:"clusterPolicy,omitempty"`
	// Silence is set while the pod's target is silent. Phase is then the last that was heard.
	Silence *Silence `json:"silence,omitempty"`
	// Awaits is what a pod that is not placed waits for, and Line where it stands.
	Awaits reason.Awaits `json:"awaits,omitempty"`
	Line   *Line         `json:"line,omitempty"`
	// StandIns are the target's own objects that the pod uses, each as its kind and name.
	StandIns []string `json:"standIns,omitempty"`
	// Deadline is when a pod that waits will try another target.
	Deadline *metav1.Time `json:"deadline,omitempty"`
	Answers  []Answer     `json:"answers,omitempty"`
	Advice   []string     `json:"advice,omitempty"`
	Timeline []Moment     `json:"timeline"`
}

// Answer is why a pod is not in one target.
type Answer struct {
	Target string `json:"target"`
	Words  string `json:"words"`
	// Code is the kind of reason.
	Code reason.Code `json:"code,omitempty"`
}

// Moment is a step of a pod's life.
type Moment struct {
	Time metav1.Time `json:"time"`
	What string      `json:"what"`
}

// Explain needs only the right to read the pod. With the role view in its namespace, it also says
// whether the pod's target is silent, and where the pod stands in line.
func (c *Cluster) Explain(ctx context.Context, namespace, name string) (*Explanation, error) {
	var pod corev1.Pod
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("in namespace %s: %w; for a workload, name its kind too, as in job/%s", namespace, err, name)
	} else if err != nil {
		return nil, fmt.Errorf("in namespace %s: %w", namespace, err)
	}
	e := explain(&pod, c.viewerIn(ctx, namespace))
	if !election.Elected(&pod) && pod.Spec.NodeName == "" {
		c.explainVolumes(ctx, &pod, e)
	}
	if e.Awaits != "" {
		e.Line = c.linesFor(ctx, namespace)[pod.UID]
	}
	return e, nil
}

// explainVolumes adds the cause that the scheduler of a local pod cannot know.
func (c *Cluster) explainVolumes(ctx context.Context, pod *corev1.Pod, e *Explanation) {
	for _, name := range volume.ClaimNames(pod) {
		var claim corev1.PersistentVolumeClaim
		if c.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &claim) == nil && tie.Of(&claim) != nil {
			e.Summary += fmt.Sprintf(" The data of claim %s is in another cluster, behind %s, so it cannot start here.", name, tie.Node(&claim))
			e.Advice = []string{"Create it again with the annotation " + v1alpha1.ElectAnnotation + `: "true", so that it runs there.`}
		}
	}
}

func explain(pod *corev1.Pod, v viewer) *Explanation {
	e := &Explanation{Pod: pod.Namespace + "/" + pod.Name, Phase: pod.Status.Phase, Deleted: pod.DeletionTimestamp != nil}
	claim, scheduled := protocol.ClaimOf(pod), podstatus.Condition(&pod.Status, corev1.PodScheduled)
	if claim != nil {
		e.Target, e.Node, e.Delegate = v.nameOf(claim.Node), claim.Node, claim.Chaperon
		e.Policy, e.Tier, e.StandIns = claim.Policy, claim.Tier, claim.StandIns
	}
	e.Timeline = timelineOf(pod, e.Target)
	switch elected := election.Elected(pod); {
	case !elected && metav1.HasLabel(pod.ObjectMeta, v1alpha1.SourceIDLabel):
		e.Summary = "It is the delegate of " + pod.Annotations[v1alpha1.SourcePodAnnotation] + "."
		e.Advice = []string{"Explain that pod, in the source."}
	case !elected && election.Wanted(pod):
		e.Summary = "It asks to run in a target, but its namespace was not enabled when it was created."
		e.Advice = []string{either(editNamespaces, fmt.Sprintf("Run `kubectl label namespace %s %s=true`, and create the pod again.", pod.Namespace, v1alpha1.EnabledLabel),
			askPlatform+"enable the namespace, and then create the pod again.").to(v.may)}
	case !elected && toggle.On(pod, v1alpha1.LocalAnnotation):
		e.Summary = "It has the annotation " + v1alpha1.LocalAnnotation + ", so this cluster's own scheduler places it."
	case !elected && toggle.Off(pod, v1alpha1.ElectAnnotation):
		e.Summary = "Its annotation " + v1alpha1.ElectAnnotation + " says no, so this cluster's own scheduler places it."
	case !elected:
		e.Summary = "It has not opted in, so this cluster's own scheduler places it."
		e.Advice = []string{"To run it in a target, create it with the annotation " + v1alpha1.ElectAnnotation + "."}
	case claim != nil && pod.Spec.NodeName != "" || podstatus.Terminal(&pod.Status):
		if e.Summary = "It was in no target."; claim != nil {
			e.Summary = fmt.Sprintf("It went to %s, as the pod %s.", e.Target, claim.Chaperon)
		}
		if pod.Status.Reason != "" {
			e.Summary += " " + pod.Status.Reason + ": " + pod.Status.Message
		}
	case len(pod.Spec.SchedulingGates) > 0:
		e.Summary = "It is behind the scheduling gate " + pod.Spec.SchedulingGates[0].Name + ", so no target has been asked."
		e.Advice = []string{"Ask whatever set that gate, such as a queue, why it keeps the pod."}
	case scheduled == nil:
		e.Summary = "The proxy has not said anything of it yet."
		e.Advice = []string{"If that lasts more than a few seconds, " + either(operate, "run `kubectl outrigger check`.", "tell your platform team.").to(v.may)}
	default:
		e.Summary = scheduled.Message // An earlier release wrote nothing else.
		if why := protocol.ExplanationOf(pod); why != nil {
			e.tell(why, v.may)
			e.Advice = append(adviceForReplica(pod, why), e.Advice...)
		}
	}
	if since := v.targets[e.Node].silentSince; since != nil && !podstatus.Terminal(&pod.Status) {
		e.tellSilence(pod, *since, v.may, time.Now())
	}
	return e
}

// tell fills in why a pod waits.
func (e *Explanation) tell(why *reason.Explanation, may rights) {
	e.Awaits, e.Summary, e.Advice = why.Awaits, why.Summary(), adviceFor(why, may)
	if e.ClusterPolicy = why.ClusterPolicy; why.Awaits == reason.AnyTarget {
		e.Summary = "No target serves this namespace." // The pod's message names a command that is not for every user.
	}
	e.Policy, e.Tier = cmp.Or(why.Policy, e.Policy), cmp.Or(why.Place.Tier, e.Tier)
	if !why.Until.IsZero() {
		e.Deadline = &why.Until
	}
	for _, answer := range why.Answers {
		for _, place := range answer.Places {
			e.Answers = append(e.Answers, Answer{place.String(), answer.String(), answer.Code})
		}
	}
}

func timelineOf(pod *corev1.Pod, target string) []Moment {
	timeline := []Moment{{pod.CreationTimestamp, "created"}}
	if claim := protocol.ClaimOf(pod); claim != nil {
		timeline = append(timeline, Moment{claim.Since, "accepted by " + target})
	}
	add := func(kind corev1.PodConditionType, what string) {
		if podstatus.IsTrue(&pod.Status, kind) {
			timeline = append(timeline, Moment{podstatus.Condition(&pod.Status, kind).LastTransitionTime, what})
		}
	}
	add(corev1.PodScheduled, "bound to a node there")
	for _, container := range pod.Status.ContainerStatuses {
		if running := container.State.Running; running != nil {
			timeline = append(timeline, Moment{running.StartedAt, "container " + container.Name + " started"})
		} else if ended := container.State.Terminated; ended != nil {
			timeline = append(timeline, Moment{ended.StartedAt, "container " + container.Name + " started"}, Moment{ended.FinishedAt, fmt.Sprintf("container %s exited with %d", container.Name, ended.ExitCode)})
		}
	}
	add(corev1.PodReady, "ready")
	if disruption := podstatus.Condition(&pod.Status, corev1.DisruptionTarget); disruption != nil {
		add(corev1.DisruptionTarget, "disrupted: "+disruption.Reason)
	}
	// The target's clock and whole seconds would put steps out of order, so they are not sorted.
	return slices.DeleteFunc(timeline, func(m Moment) bool { return m.Time.IsZero() })
}

// Print implements Report.
func (e *Explanation) Print(t *Terminal) {
	tone := map[corev1.PodPhase]colour{corev1.PodPending: yellow, corev1.PodFailed: red}[e.Phase]
	state := cell{cmp.Or(tone, green), string(e.Phase)}
	if e.Deleted {
		state = cell{yellow, "Terminating"}
	} else if e.Silence != nil {
		state = cell{red, "Unknown (last seen " + string(e.Phase) + ")"}
	}
	t.line(cell{bold, e.Pod}, cell{text: ": "}, state)
	if len(e.Answers) > 0 {
		rows := [][]cell{row("TARGET", "WHY NOT THERE")}
		for _, answer := range e.Answers {
			rows = append(rows, row(answer.Target, answer.Words))
		}
		t.line()
		t.table(rows)
		t.line()
	}
	if left := time.Until(ptr.Deref(e.Deadline, metav1.Time{}).Time); left > 0 {
		// Other sentences may follow the one with the deadline.
		until := "until " + e.Deadline.UTC().Format(time.RFC3339) + "."
		t.printf("%s", strings.Replace(e.Summary, until, until+" That is in "+duration.HumanDuration(left)+".", 1))
	} else {
		t.printf("%s", e.Summary)
	}
	if e.Line != nil && e.Line.Length > 1 {
		t.printf("%s", e.Line)
	}
	switch {
	case e.Policy != "" && e.Tier != "":
		t.printf("It is in tier %s of PlacementPolicy %s.", e.Tier, e.Policy)
	case e.Policy != "":
		t.printf("PlacementPolicy %s chooses it.", e.Policy)
	case e.Tier != "":
		t.printf("It is in tier %s.", e.Tier)
	}
	if e.ClusterPolicy != "" {
		t.printf("ClusterPlacementPolicy %s applies to its namespace.", e.ClusterPolicy)
	}
	if len(e.StandIns) > 0 {
		t.printf("It uses %s's own %s.", e.Target, strings.Join(e.StandIns, ", "))
	}
	if len(e.Advice) > 0 {
		t.line()
		t.line(cell{bold, "What you can do"})
		for _, advice := range e.Advice {
			t.printf("  - %s", advice)
		}
	}
	if e.Node != "" && (e.Answers == nil || t.Format == "wide") {
		rows := [][]cell{row("TIME", "AFTER", "STEP")}
		for _, moment := range e.Timeline {
			rows = append(rows, row(moment.Time.Local().Format(time.DateTime), max(moment.Time.Sub(e.Timeline[0].Time.Time), 0).String(), moment.What))
		}
		t.line()
		t.table(rows)
	}
}
