package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
)

// namespaceStatus describes the fleet as far as the users of one namespace may know it.
func (c *Cluster) namespaceStatus(ctx context.Context, namespace string) (*Fleet, error) {
	summary, err := c.fleetSummary(ctx, namespace)
	switch {
	case apierrors.IsNotFound(err):
		return nil, c.whyNoSummary(ctx, namespace)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may see neither the whole fleet nor the part that namespace %s uses: choose one in which you have the role view, with --namespace (%w)", namespace, err)
	case err != nil:
		return nil, err
	}
	pods, err := c.proxyPods(ctx, namespace)
	if err != nil {
		return nil, err
	}
	fleet := &Fleet{Namespace: namespace, Targets: []TargetState{}}
	for _, t := range summary.Status.Targets {
		fleet.Targets = append(fleet.Targets, TargetState{
			Name: t.Name, Node: t.Node, Ready: t.Ready, Reason: t.Reason, Cordoned: t.Cordoned, Disallowed: t.Disallowed, SilentSince: t.SilentSince, Labels: t.Labels,
		})
	}
	for _, policy := range summary.Status.Policies {
		fleet.Policies = append(fleet.Policies, PolicyState{Name: policy.Name, Caps: policy.Caps})
	}
	fleet.count(pods)
	return fleet, nil
}

func (c *Cluster) whyNoSummary(ctx context.Context, namespace string) error {
	var object corev1.Namespace
	if c.Get(ctx, client.ObjectKey{Name: namespace}, &object) == nil && !election.NamespaceEnabled(object.Labels) {
		return fmt.Errorf("namespace %s is not enabled: ask your platform team to label it %s=true", namespace, v1alpha1.EnabledLabel)
	}
	return fmt.Errorf("namespace %s has no FleetSummary yet: if that lasts, ask your platform team whether this cluster has a target, and its proxy runs", namespace)
}

// printOwnTargets leaves out free room, which is a measure of what other teams run.
func (f *Fleet) printOwnTargets(t *Terminal) {
	header := []string{"TARGET", "STATUS", "RUNNING", "WAITING"}
	if t.Format == "wide" {
		header = append(header, "NODE", "LABELS")
	}
	rows := [][]cell{row(header...)}
	for _, target := range f.Targets {
		cells := append([]cell{{text: target.Name}, target.status()}, row(strconv.Itoa(target.Running), strconv.Itoa(target.Waiting), target.Node, labels.Set(target.Labels).String())...)
		rows = append(rows, cells[:len(header)])
	}
	t.table(rows)
}

// note returns what a target's row has no room for, or "".
func (s *TargetState) note() string {
	switch {
	case s.Ready:
		return ""
	case s.SilentSince == nil:
		return s.Message
	case s.Message == "":
		return "silent since " + s.SilentSince.UTC().Format(time.RFC3339)
	default:
		return s.Message + "; silent since " + s.SilentSince.UTC().Format(time.RFC3339)
	}
}
