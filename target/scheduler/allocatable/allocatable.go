// Package allocatable is a scheduler plugin that scores nodes by their size,
// whatever runs on them.
package allocatable

import (
	"cmp"
	"context"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

// Name is the plugin's name in a configuration.
const Name = "NodeResourcesAllocatable"

// Mode says which nodes are preferred.
type Mode string

// The modes prefer the smallest and the largest nodes.
const (
	Least Mode = "Least"
	Most  Mode = "Most"
)

// Args are the plugin's arguments, of kind NodeResourcesAllocatableArgs.
type Args struct {
	metav1.TypeMeta `json:",inline"`
	Mode            Mode `json:"mode"`
	// Resources weigh a millicore of CPU, and a byte or a unit of anything else.
	Resources []schedulerconfig.Weight `json:"resources"`
}

// Validate implements schedulerconfig.Args.
func (a *Args) Validate(path *field.Path) field.ErrorList {
	errs := schedulerconfig.ValidateWeights(path.Child("resources"), a.Resources)
	if a.Mode != "" && a.Mode != Least && a.Mode != Most {
		errs = append(errs, field.NotSupported(path.Child("mode"), a.Mode, []Mode{Least, Most}))
	}
	return errs
}

// ArgsOf returns a profile's arguments for the plugin, with the defaults filled in.
func ArgsOf(profile *config.KubeSchedulerProfile) (Args, error) {
	var args Args
	err := schedulerconfig.DecodeArgs(profile, Name, Name+"Args", &args)
	args.Mode = cmp.Or(args.Mode, Least)
	if len(args.Resources) == 0 {
		// A millicore counts as much as a MiB.
		args.Resources = []schedulerconfig.Weight{{Name: corev1.ResourceCPU, Weight: 1 << 20}, {Name: corev1.ResourceMemory, Weight: 1}}
	}
	return args, err
}

// New returns the plugin for one profile.
func New(_ fwk.Handle, args Args) (fwk.Plugin, error) { return &plugin{args}, nil }

type plugin struct{ args Args }

var (
	_ fwk.ScorePlugin = &plugin{}
	_ fwk.SignPlugin  = &plugin{}
)

func (*plugin) Name() string { return Name }

// SignPod says that the score is the same for every pod, so upstream may reuse it.
func (*plugin) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, nil
}

func (p *plugin) Score(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	// A weighted size may not fit an int64, so NormalizeScore gets the bits of the float.
	return int64(math.Float64bits(size(node.GetAllocatable(), p.args.Resources))), nil
}

func (p *plugin) ScoreExtensions() fwk.ScoreExtensions { return p }

func (p *plugin) NormalizeScore(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	if len(scores) == 0 {
		return nil
	}
	sizes := make([]float64, len(scores))
	for i, node := range scores {
		sizes[i] = math.Float64frombits(uint64(node.Score))
	}
	smallest, largest := slices.Min(sizes), slices.Max(sizes)
	for i := range scores {
		scores[i].Score = score(p.args.Mode, sizes[i], smallest, largest)
	}
	return nil
}

func size(allocatable fwk.Resource, weights []schedulerconfig.Weight) float64 {
	var sum float64
	for _, w := range weights {
		sum += float64(amountOf(w.Name, allocatable)) * float64(w.Weight)
	}
	return sum
}

func amountOf(name corev1.ResourceName, allocatable fwk.Resource) int64 {
	switch name {
	case corev1.ResourceCPU:
		return allocatable.GetMilliCPU()
	case corev1.ResourceMemory:
		return allocatable.GetMemory()
	case corev1.ResourceEphemeralStorage:
		return allocatable.GetEphemeralStorage()
	case corev1.ResourcePods:
		return int64(allocatable.GetAllowedPodNumber())
	default:
		return allocatable.GetScalarResources()[name]
	}
}

// score places a size between those of the smallest and the largest node that fit.
func score(mode Mode, size, smallest, largest float64) int64 {
	if smallest == largest {
		return 0
	}
	lead := size - smallest
	if mode == Least {
		lead = largest - size
	}
	return int64(lead / (largest - smallest) * float64(fwk.MaxScore))
}
