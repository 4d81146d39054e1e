// Package names has the names that several programs must agree on. Those that it derives are
// valid and unique however long their parts are. All are stored in clusters, so none may change.
package names

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// VirtualNodePrefix begins the name of every virtual node.
const VirtualNodePrefix = "outrigger-"

const (
	// maxLength lets every derived name be a label value too.
	maxLength  = validation.LabelValueMaxLength
	hashLength = 10
)

// VirtualNode names the node of a ClusterTarget (no namespace) or a Target.
func VirtualNode(namespace, name string) string {
	if namespace == "" {
		return Short(VirtualNodePrefix + name)
	}
	// Always hashed, or a/b-c, a-b/c and the ClusterTarget a-b-c would collide.
	return hashed(VirtualNodePrefix+namespace+"-"+name, namespace+"/"+name)
}

// IsOfTarget reports whether a virtual node has the name that a Target in a namespace would give it.
func IsOfTarget(node, namespace string) bool {
	readable, prefix := node[:max(len(node)-hashLength, 0)], VirtualNodePrefix+namespace+"-"
	_, err := hex.DecodeString(node[len(readable):])
	return err == nil && strings.HasSuffix(readable, "-") && strings.HasPrefix(readable, strings.TrimRight(prefix[:min(len(prefix), maxLength-hashLength-1)], "-")+"-")
}

// Chaperon names one attempt to place a pod, and the pod that it makes.
func Chaperon(podName string, podUID types.UID, attempt uint64) string {
	return hashed(podName, string(podUID)+"/"+strconv.FormatUint(attempt, 10))
}

// Numbered makes a chaperon's name end in the index of its pod, if that is a LeaderWorkerSet's. In a target that runs
// LeaderWorkerSet too, its webhook refuses a worker whose name does not.
func Numbered(chaperon string, pod *corev1.Pod) string {
	index, err := strconv.ParseUint(pod.Labels[WorkerIndexLabel], 10, 32)
	if err != nil || index == 0 {
		return chaperon
	}
	readable, end := chaperon[:len(chaperon)-hashLength-1], chaperon[len(chaperon)-hashLength-1:]+"-"+strconv.FormatUint(index, 10)
	return strings.TrimRight(readable[:min(len(readable), maxLength-len(end))], "-.") + end
}

// SourceToken names the Secret that gives a delegate access to the source's API.
func SourceToken(podName string, podUID types.UID) string {
	return hashed("source-api-"+podName, string(podUID))
}

// Derived names an object that is made from another, and must not take its name. The parts tell it from others that are.
func Derived(original string, parts ...string) string {
	return hashed(original, original+"/"+strings.Join(parts, "/"))
}

// GroupPlacement names the record of a group of some kind.
func GroupPlacement(kind, identity string) string {
	first, _, _ := strings.Cut(kind, " ")
	return hashed(strings.ToLower(first), identity)
}

// Short returns an object's name if it can be a label value, and otherwise its
// beginning and a hash.
func Short(name string) string {
	if len(name) <= maxLength {
		return name
	}
	return hashed(name, name)
}

func hashed(readable, identity string) string {
	sum := sha256.Sum256([]byte(identity))
	readable = readable[:min(len(readable), maxLength-hashLength-1)]
	return strings.TrimRight(readable, "-.") + "-" + hex.EncodeToString(sum[:])[:hashLength]
}

// The sources of autoscalers' events.
const (
	ClusterAutoscaler = "cluster-autoscaler"
	Karpenter         = "karpenter"
	EKSAutoMode       = "eks-auto-mode/compute"
)

// Autoscalers are all of those.
var Autoscalers = []string{ClusterAutoscaler, Karpenter, EKSAutoMode}

// WorkerIndexLabel is "0" on the leader of a LeaderWorkerSet's group.
const WorkerIndexLabel = "leaderworkerset.sigs.k8s.io/worker-index"

// VolcanoGroupAnnotations each name a pod's PodGroup of Volcano.
var VolcanoGroupAnnotations = []string{"scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"}

// VolcanoGroup returns the name of that PodGroup, or "".
func VolcanoGroup(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[VolcanoGroupAnnotations[0]], pod.Annotations[VolcanoGroupAnnotations[1]])
}

// IsGPU goes by names such as nvidia.com/gpu, amd.com/gpu, gpu.intel.com/i915 and the device class gpu.nvidia.com.
func IsGPU(name corev1.ResourceName) bool {
	return strings.HasSuffix(string(name), "/gpu") || strings.HasPrefix(strings.TrimPrefix(string(name), resourcev1.ResourceDeviceClassPrefix), "gpu.")
}

// ShareKey stands for a namespace in a cluster's summary, which every source can read.
func ShareKey(cluster types.UID, namespace string) string {
	sum := sha256.Sum256([]byte(string(cluster) + "/" + namespace))
	return hex.EncodeToString(sum[:8])
}
