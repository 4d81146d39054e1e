package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// UndoOptions say how to take a target away. Without a Target, the source keeps its access there.
type UndoOptions struct {
	Options
	// DryRun only says what would be done.
	DryRun bool
	// Force ends pods that nothing would re-create, leaves volumes behind, and overrides
	// disruption budgets in the end.
	Force bool
}

// Undo drains and deletes a ClusterTarget, and then what a join made for it.
func Undo(ctx context.Context, opts UndoOptions) (err error) {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	j := &joiner{Options: opts.Options}
	if j.source, err = inspect(ctx, sourceSide, j.Source, j.SourceContext, j.Timeout); err != nil {
		return err
	}
	if j.Target != nil {
		if j.target, err = inspect(ctx, targetSide, j.Target, j.TargetContext, DefaultTimeout); err != nil {
			return fmt.Errorf("%w\nIf that cluster is gone, add --source-only", err)
		}
	}
	var all v1alpha1.ClusterTargetList
	if err := j.source.List(ctx, &all); err != nil {
		return fmt.Errorf("list ClusterTargets in the source: %w", err)
	}
	target := &v1alpha1.ClusterTarget{}
	if i := slices.IndexFunc(all.Items, func(t v1alpha1.ClusterTarget) bool { return t.Name == j.Name }); i >= 0 {
		target = &all.Items[i]
	}
	kubeconfigs, used, err := j.credentials(ctx, target)
	if err != nil {
		return fmt.Errorf("read the kubeconfig of ClusterTarget %s: %w", j.Name, err)
	}
	if target.Name == "" {
		j.reportf("Source: there is no ClusterTarget %s", j.Name)
	} else if err := j.drain(ctx, target, opts); err != nil {
		return err
	}

	accounts := sets.New[v1alpha1.ServiceAccountReference]()
	for _, connection := range used {
		if account, ours := accountOf(connection); ours {
			accounts.Insert(account)
		}
	}
	switch {
	case j.target == nil && target.Name != "":
		name := "that names it"
		if account, found := accounts.PopAny(); found {
			name = account.Name
		}
		j.reportf("Target: left as it is. To revoke the source's access, delete the ClusterSource %s there", name)
	case j.target == nil:
	case opts.DryRun && len(j.twinsAmong(all.Items)) == 0:
		for account := range accounts.Insert(j.account()) {
			j.reportf("Target: the ClusterSource, ServiceAccount and tokens named %s would be deleted", account.Name)
		}
	case len(j.twinsAmong(all.Items)) > 0:
		j.reportf("Target: the source keeps its access, which another ClusterTarget uses")
		if !opts.DryRun {
			err = j.clearTarget(ctx)
		}
	default:
		err = errors.Join(j.clearTarget(ctx), j.revoke(ctx, accounts.Insert(j.account()), used))
	}
	if err != nil || opts.DryRun {
		return err
	}
	// Last, as they tell another run what to revoke.
	for _, secret := range kubeconfigs {
		err = errors.Join(err, j.deleteReplacedKubeconfig(ctx, &v1alpha1.KubeconfigSecret{Namespace: secret.Namespace, Name: secret.Name}, nil))
	}
	return err
}

// credentials returns the Secrets that joins made for a ClusterTarget, and each way in that it has had.
// It goes by name too, as the ClusterTarget may have gone after an earlier run gave up.
func (j *joiner) credentials(ctx context.Context, target *v1alpha1.ClusterTarget) (made []corev1.Secret, used []*rest.Config, err error) {
	var secrets corev1.SecretList
	if err := j.source.List(ctx, &secrets, client.InNamespace(j.source.namespace), client.MatchingLabels{ManagedByLabel: Manager}); err != nil {
		return nil, nil, err
	}
	made = slices.DeleteFunc(secrets.Items, func(secret corev1.Secret) bool { return !IsKubeconfigOf(j.Name, secret.Name) })
	current, err := connectionOf(ctx, j.source, declared.Of(target))
	used = append(used, current)
	for _, secret := range made {
		// With the ClusterTarget gone, nothing shows that the account was taken over, and is not a living source's.
		connection := connectionIn(&secret, v1alpha1.KubeconfigSecret{})
		if account, _ := accountOf(connection); account.Name == names.SourceAccountPrefix+string(j.source.id) && (current == nil || current.BearerToken != connection.BearerToken) {
			used = append(used, connection)
		}
	}
	return made, slices.DeleteFunc(used, func(connection *rest.Config) bool { return connection == nil }), err
}

// clearTarget removes what the proxy left, because it could not reach the target: the pods that
// it gave up, and the published copies. The agent removes the other copies with those pods.
func (j *joiner) clearTarget(ctx context.Context) error {
	ours := client.MatchingLabels{v1alpha1.SourceIDLabel: string(j.source.id), v1alpha1.SourceNodeLabel: names.VirtualNode("", j.Name)}
	var left v1alpha1.PodChaperonList
	err := j.target.List(ctx, &left, ours)
	for _, chaperon := range left.Items {
		j.reportf("Target: stopping %s/%s, which the drain left", chaperon.Namespace, chaperon.Name)
		err = errors.Join(err, client.IgnoreNotFound(j.target.Delete(ctx, &chaperon)))
	}
	for _, kind := range []copies.Kind{copies.Ingresses, copies.Services} {
		published, listErr := copies.List(ctx, j.target, kind, ours, client.HasLabels{copies.PublishedLabel})
		err = errors.Join(err, listErr)
		for _, object := range published {
			object.SetGroupVersionKind(kind.GroupVersionKind())
			err = errors.Join(err, client.IgnoreNotFound(j.target.Delete(ctx, &object)))
		}
	}
	return err
}

func (j *joiner) revoke(ctx context.Context, accounts sets.Set[v1alpha1.ServiceAccountReference], used []*rest.Config) error {
	for account := range accounts {
		if err := j.retire(ctx, account); err != nil {
			return err
		}
	}
	for _, connection := range used {
		if err := j.confirmRevoked(ctx, connection); err != nil {
			return err
		}
	}
	j.reportf("Target: the source has no access")
	return nil
}
