package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// PolicyState is one ClusterPlacementPolicy at a glance.
type PolicyState struct {
	Name string               `json:"name"`
	Caps []v1alpha1.CapStatus `json:"caps,omitempty"`
	// Namespaces is how many it applies to, and Problem why it is not Ready. A namespace's users are told neither.
	Namespaces *int32 `json:"namespaces,omitempty"`
	Problem    string `json:"problem,omitempty"`
}

// clusterPolicies returns none from a source that has yet to be upgraded, or to a user whose role is from before then.
func (c *Cluster) clusterPolicies(ctx context.Context) (policies []PolicyState, err error) {
	var list v1alpha1.ClusterPlacementPolicyList
	if err := c.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	for _, policy := range list.Items {
		state := PolicyState{Name: policy.Name, Caps: policy.Status.Caps, Namespaces: &policy.Status.Namespaces}
		if ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status != metav1.ConditionTrue {
			state.Problem = ready.Reason + ": " + ready.Message
		}
		policies = append(policies, state)
	}
	return policies, nil
}

// checkPolicies fails for each ClusterPlacementPolicy that is not in effect as it was written.
func (c *Cluster) checkPolicies(ctx context.Context) (checks []Check) {
	policies, err := c.clusterPolicies(ctx)
	if err != nil {
		return []Check{skipped("%v", err).named("policies")}
	}
	for _, policy := range policies {
		check := passed("namespaces that it applies to: %d", *policy.Namespaces)
		if policy.Problem != "" {
			check = Check{Result: resultFailed, Detail: policy.Problem, Fix: fmt.Sprintf("correct it with `kubectl edit clusterplacementpolicy %s`", policy.Name)}
		}
		checks = append(checks, check.named("ClusterPlacementPolicy "+policy.Name))
	}
	return checks
}

func (f *Fleet) printPolicies(t *Terminal) {
	rows := [][]cell{row("CLUSTER POLICY", "TIER", "RESOURCE", "USED", "WAITING", "NAMESPACES")}
	for _, policy := range f.Policies {
		var namespaces string
		if policy.Namespaces != nil {
			namespaces = strconv.Itoa(int(*policy.Namespaces))
		}
		if len(policy.Caps) == 0 {
			rows = append(rows, row(policy.Name, "-", "-", "-", "-", namespaces))
		}
		for _, limit := range policy.Caps {
			cells := row(policy.Name, cmp.Or(limit.Tier, "<all>"), string(limit.Resource), limit.Used.String()+"/"+limit.Max.String(), strconv.Itoa(int(limit.Waiting)), namespaces)
			if limit.Waiting > 0 {
				cells[3].colour = yellow
			}
			rows = append(rows, cells)
		}
	}
	if f.Namespace != "" {
		for i := range rows {
			rows[i] = rows[i][:len(rows[i])-1]
		}
	}
	t.table(rows)
}
