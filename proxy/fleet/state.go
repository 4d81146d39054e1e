package fleet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

// Member is a target as its operator declared it.
type Member struct {
	// Node is the name of the virtual node, by which a target is known here.
	Node string
	// Name and Namespace are those of the Target. A ClusterTarget has no namespace.
	Name, Namespace string
	// Labels are the Target's own.
	Labels map[string]string
	Spec   v1alpha1.TargetSpec
	// ClusterID, if set, is the only cluster that the credentials may lead to.
	ClusterID types.UID
	// Accelerators are those of its status.
	Accelerators []v1alpha1.Accelerator
	// StoredPodRanges are those of its status, which count until it has been reached.
	StoredPodRanges []string
	// DrainingSince is when the drain of a deleted Target began, or zero.
	DrainingSince time.Time
}

// Serves reports whether the pods of a namespace may use the target.
func (m *Member) Serves(namespace string) bool {
	return m.Namespace == "" || m.Namespace == namespace
}

// KeptFrom reports whether a ClusterTarget is kept for other namespaces than one with these labels. A malformed selector chooses none.
func (m *Member) KeptFrom(namespaceLabels map[string]string) bool {
	if m.Spec.NamespaceSelector == nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(m.Spec.NamespaceSelector)
	return err != nil || !selector.Matches(labels.Set(namespaceLabels))
}

// ScaleUpTimeout returns how long a pod may wait there for new nodes.
func (m *Member) ScaleUpTimeout() time.Duration {
	return ptr.Deref(m.Spec.ScaleUp.Timeout, metav1.Duration{Duration: 15 * time.Minute}).Duration
}

// Draining reports whether the Target is being deleted.
func (m *Member) Draining() bool {
	return !m.DrainingSince.IsZero()
}

// State is what is known of a target at one moment. It is never modified.
type State struct {
	Member
	// Summary is the last one seen, or nil, and SummaryAt when it came. It has the source's names for resources, and reported the target's.
	Summary, reported *v1alpha1.ClusterSummaryStatus
	SummaryAt         time.Time
	// Problem is why the target's chaperons cannot be seen, or nil if they can.
	Problem *Problem
	// FailingSince is when the API server was first found not to serve us, or zero.
	FailingSince time.Time
	// Overlap says which other cluster uses some of its pod ranges, or is "".
	Overlap string
	// RoundTrip is about how long a probe takes, or zero.
	RoundTrip time.Duration
	// AgentDown is set while the agent does not renew its lease.
	AgentDown bool
	// Stalled is set from when offers go unanswered, at StalledSince, to the next sign of life.
	Stalled      bool
	StalledSince time.Time
}

// Levels says where the target has its labels, given its virtual node.
func (s *State) Levels(node *corev1.Node) topology.Target {
	return topology.Target{Own: s.Labels, Cluster: s.Spec.ClusterLabels, Virtual: node.Labels, Summary: s.Summary, Declared: s.Spec.ScaleUp.Pools}
}

// NotReady returns why the target is not Ready, or nil.
func (s *State) NotReady() *Problem {
	switch {
	case s.Draining():
		return &Problem{ReasonDraining, "the target is being deleted, and its pods are being evicted"}
	case s.Problem != nil:
		return s.Problem
	case s.AgentDown:
		return &Problem{ReasonAgentDown, "the agent has stopped renewing its lease: check the Deployment outrigger-agent in that cluster"}
	default:
		return nil
	}
}

// Connecting reports whether the current credentials have yet to work or fail.
func (s *State) Connecting() bool {
	return s.Problem == connecting
}

// Restored reports whether the Target was joined to another source, of which this one is a restored copy.
func (s *State) Restored() bool {
	return s.Problem != nil && s.Problem.Reason == ReasonSourceRestored
}

// withdrawn reports whether someone has taken away the source's access.
func (s *State) withdrawn() bool {
	return s.Problem != nil && slices.Contains([]string{ReasonUnauthorized, ReasonForbidden, ReasonSecretNotFound, ReasonSourceRestored}, s.Problem.Reason)
}

// Agentless reports whether the cluster answers, but no agent works there.
func (s *State) Agentless() bool {
	if s.Problem != nil {
		return s.Problem.Reason == ReasonAgentMissing
	}
	return s.AgentDown
}

// Unavailable returns why the target gets no offers, or "".
func (s *State) Unavailable() string {
	if problem := s.NotReady(); problem != nil {
		return problem.Message
	}
	if s.Stalled {
		return "it is not answering offers"
	}
	return ""
}

// Problem is a reason and a message for a Target's Ready condition.
type Problem struct {
	Reason, Message string
}

func (p *Problem) Error() string { return p.Message }

// Reasons for which a target is not Ready.
const (
	ReasonConnecting         = "Connecting"
	ReasonSecretNotFound     = "SecretNotFound"
	ReasonInvalidKubeconfig  = "InvalidKubeconfig"
	ReasonUnreachable        = "Unreachable"
	ReasonBusy               = "Busy"
	ReasonResponseTooLarge   = "ResponseTooLarge"
	ReasonUnauthorized       = "Unauthorized"
	ReasonCertificateExpired = "CertificateExpired"
	ReasonProfileUnusable    = "ClusterProfileUnusable"
	ReasonForbidden          = "Forbidden"
	ReasonAgentMissing       = "AgentMissing"
	ReasonAgentDown          = "AgentDown"
	ReasonClusterChanged     = "ClusterChanged"
	ReasonDraining           = "Draining"
	ReasonSourceRestored     = "SourceRestored"
)

var (
	connecting = &Problem{ReasonConnecting, "connecting to the cluster"}
	busy       = &Problem{ReasonBusy, "the cluster answers 429 Too Many Requests: give this source a larger share in its API Priority and Fairness"}
)

// failed returns the state after an attempt to connect has failed.
func (s State) failed(problem *Problem, now time.Time) State {
	// Errors of one kind differ in details such as port numbers. Keeping the
	// first saves a write to the Target and to each waiting pod at every retry.
	if s.Problem == nil || s.Problem.Reason != ReasonUnreachable || problem.Reason != ReasonUnreachable {
		s.Problem = problem
	}
	switch {
	case problem.Reason == ReasonAgentMissing, problem.Reason == ReasonBusy, problem.Reason == ReasonResponseTooLarge, problem.Reason == ReasonSourceRestored:
		// The cluster answers, or was not asked. An outage of Outrigger must not make it look silent.
		s.FailingSince = time.Time{}
	case s.FailingSince.IsZero():
		s.FailingSince = now
	}
	return s
}

// connected returns the state once the target's chaperons are in the cache.
func (s State) connected() State {
	s.Problem, s.FailingSince, s.Stalled = nil, time.Time{}, false
	return s
}
