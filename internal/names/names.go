// Package names has the names that several programs must agree on. Those that it derives are
// valid and unique however long their parts are. All are stored in clusters, so none may change.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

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

// SourceToken names the Secret that gives a delegate access to the source's API.
func SourceToken(podName string, podUID types.UID) string {
	return hashed("source-api-"+podName, string(podUID))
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
