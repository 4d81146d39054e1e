package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// TakeoverOptions say how a restored source takes the place of its original.
type TakeoverOptions struct {
	// Source is the user's own connection to the restored source, and SourceContext its name.
	Source        *rest.Config
	SourceContext string
	// TargetContexts has the user's contexts for some targets, by NAME or NAMESPACE/NAME. For any
	// other ClusterTarget, a context of its name is tried.
	TargetContexts map[string]string
	// Load returns the connection of a context.
	Load func(context string) (*rest.Config, error)
	// DryRun only says what would be done.
	DryRun bool
	// Timeout bounds the whole takeover, and Progress gets a line for each step.
	Timeout  time.Duration
	Progress io.Writer
}

// inheritance is one target that is to be taken over.
type inheritance struct {
	// joiner has no target unless the user administers that cluster.
	joiner
	declared declared.Target
	from     types.UID
	// connection is the source's own, or nil.
	connection *rest.Config
	// there is the user's client for the target, or else the source's.
	there client.Client
}

// Takeover makes a restored source the one that its targets are joined to. The original loses its
// access, its pods end, and its copies become this source's. Only then may this one place pods.
// It is safe to repeat.
func Takeover(ctx context.Context, opts TakeoverOptions) error {
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	source, err := inspect(ctx, sourceSide, opts.Source, opts.SourceContext, DefaultTimeout)
	if err != nil {
		return err
	}
	base := joiner{Options: Options{Progress: opts.Progress}, source: source}
	all, err := base.inheritances(ctx, opts)
	if err != nil {
		return err
	}
	if len(all) == 0 {
		base.reportf("Every target is joined to this source: there is nothing to take over")
		return nil
	}
	if err := refuseToGuess(ctx, all); err != nil {
		return err
	}
	// Each step is taken for all before the next, as two targets may lead to one cluster, and a
	// pod's successor may go to any of them.
	steps := []func(*inheritance, context.Context) error{
		(*inheritance).renewAccess, (*inheritance).adoptCopies, (*inheritance).shutOut, (*inheritance).stopPods, (*inheritance).awaitPods, (*inheritance).finish,
	}
	if opts.DryRun {
		steps = []func(*inheritance, context.Context) error{(*inheritance).describe}
	}
	for _, step := range steps {
		for _, i := range all {
			if err := step(i, ctx); err != nil {
				return fmt.Errorf("take over %s: %w\nIt is safe to run this again", i.declared, err)
			}
		}
	}
	return nil
}

// inheritances reaches each target that is joined to another source. It changes nothing.
func (j *joiner) inheritances(ctx context.Context, opts TakeoverOptions) (all []*inheritance, err error) {
	targets, err := declared.List(ctx, j.source)
	if err != nil {
		return nil, fmt.Errorf("list the targets in the source: %w", err)
	}
	for name := range opts.TargetContexts {
		if !slices.ContainsFunc(targets, func(t declared.Target) bool { return t.String() == name }) {
			return nil, fmt.Errorf("--target-context: there is no target %s: see `kubectl outrigger status`", name)
		}
	}
	for _, target := range targets {
		i := &inheritance{joiner: *j, declared: target}
		if i.connection, err = connectionOf(ctx, j.source, target); err != nil {
			return nil, fmt.Errorf("read the kubeconfig of %s: %w", target, err)
		}
		if i.Name, i.from = target.GetName(), target.JoinedTo(i.connection); i.from == "" || i.from == j.source.id {
			continue
		}
		if err := i.reach(ctx, opts); err != nil {
			return nil, fmt.Errorf("%s cannot be reached, so its pods cannot be ended: %w\nName its context with --target-context %[1]s=CONTEXT. If that cluster is gone, delete the target", target, err)
		}
		all = append(all, i)
	}
	return all, nil
}

// reach prefers the user's own connection, with which the original can be shut out.
func (i *inheritance) reach(ctx context.Context, opts TakeoverOptions) error {
	if i.declared.Spec.Self {
		i.there = i.source
		return nil
	}
	id, err := i.declared.Status.ClusterID, errors.New("it has no kubeconfig that can be used from here")
	if i.connection != nil {
		var summary v1alpha1.ClusterSummary
		if i.there, _, err = newClient(i.connection, settleTimeout); err == nil {
			if err = i.there.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterSummaryName}, &summary); err == nil {
				id = summary.Status.ClusterID
			}
		}
	}
	name, named := opts.TargetContexts[i.declared.String()]
	if !named && (id == "" || i.declared.GetNamespace() != "") {
		return err // A context's name alone does not show that it is that cluster.
	}
	name = cmp.Or(name, i.Name)
	config, ownErr := opts.Load(name)
	var own *cluster
	if ownErr == nil {
		own, ownErr = inspect(ctx, targetSide, config, name, DefaultTimeout)
	}
	if ownErr == nil && id != "" && own.id != id {
		ownErr = fmt.Errorf("context %s is cluster %s, not %s", name, own.id, id)
	}
	switch {
	case ownErr == nil:
		i.target, i.there = own, own
		return nil
	case named:
		return ownErr
	default:
		return err
	}
}

// oldAccount returns the account that `join` made for the original, and whether this source can do without it.
func (i *inheritance) oldAccount() (v1alpha1.ServiceAccountReference, bool) {
	account, ours := accountOf(i.connection)
	account.Name = names.SourceAccountPrefix + string(i.from)
	return account, ours && i.target != nil && i.declared.GetNamespace() == ""
}

func (i *inheritance) describe(ctx context.Context) error {
	chaperons, err := i.oldChaperons(ctx)
	if err != nil {
		return err
	}
	i.reportf("%s: the copies and volumes of source %s would be adopted, and its pods ended: %d", i.declared, i.from, len(chaperons))
	if _, replaceable := i.oldAccount(); replaceable {
		i.reportf("%s: that source would lose its access", i.declared)
	} else {
		i.warnOfAccess()
	}
	return nil
}

func (i *inheritance) warnOfAccess() {
	if !i.declared.Spec.Self {
		i.reportf("Warning: %s: source %s keeps its access, and would start its pods again if it came back. Give this one new credentials, as with `kubectl outrigger join --rotate`", i.declared, i.from)
	}
}

// renewAccess gives this source an account of its own, at the same address.
func (i *inheritance) renewAccess(ctx context.Context) error {
	// With a new token, nothing else would say that the takeover is unfinished.
	if err := i.setJoined(ctx, i.from); err != nil {
		return err
	}
	old, replaceable := i.oldAccount()
	if !replaceable {
		return nil
	}
	previous := i.declared.Object.(*v1alpha1.ClusterTarget).DeepCopy()
	identity, err := i.grant(ctx)
	if err != nil {
		return err
	}
	endpoint, err := i.storedEndpoint(ctx, i.declared)
	if err != nil {
		return err
	}
	secret, err := i.writeKubeconfig(ctx, endpoint, identity.token, previous)
	if err != nil {
		return err
	}
	asked := override{previous.Annotations[serverAnnotation], previous.Annotations[tlsServerNameAnnotation]}
	if _, err := i.writeTarget(ctx, access{secret: secret, asked: asked}); err != nil {
		return err
	}
	return errors.Join(i.handOver(ctx, old), i.deleteReplacedKubeconfig(ctx, previous.Spec.KubeconfigSecret, secret))
}

// shutOut comes before the old pods are ended, or a living original would start them again.
func (i *inheritance) shutOut(ctx context.Context) error {
	old, replaceable := i.oldAccount()
	if !replaceable {
		i.warnOfAccess()
		return nil
	}
	if err := i.retire(ctx, old); err != nil {
		return err
	}
	if used, _ := accountOf(i.connection); used != old {
		return nil // An earlier run has replaced the token.
	}
	return i.confirmRevoked(ctx, i.connection)
}

// oldLabels are those of what the original made through this target.
func (i *inheritance) oldLabels() client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.SourceIDLabel: string(i.from), v1alpha1.SourceNodeLabel: i.declared.Node()}
}

func (i *inheritance) oldChaperons(ctx context.Context) ([]v1alpha1.PodChaperon, error) {
	var list v1alpha1.PodChaperonList
	err := i.there.List(ctx, &list, client.InNamespace(i.declared.GetNamespace()), i.oldLabels())
	return list.Items, err
}

func (i *inheritance) stopPods(ctx context.Context) error {
	left, err := i.clearChaperons(ctx)
	if len(left) > 0 {
		i.reportf("%s: ending the old pods: %d", i.declared, len(left))
	}
	return err
}

func (i *inheritance) awaitPods(ctx context.Context) error {
	return await(ctx, func() error {
		left, err := i.clearChaperons(ctx)
		if err == nil && len(left) > 0 {
			return fmt.Errorf("%d old pods have not ended, such as %s: if its node is dead, delete it there with --force", len(left), left[0])
		}
		return err
	})
}

// clearChaperons takes each of the old chaperons a step towards its end, and names those whose pod may still run.
func (i *inheritance) clearChaperons(ctx context.Context) (left []client.ObjectKey, err error) {
	chaperons, err := i.oldChaperons(ctx)
	for _, chaperon := range chaperons {
		var stepErr error
		if chaperon.Status.Phase.Final() || chaperon.Status.PodUID == "" {
			stepErr = i.there.Delete(ctx, &chaperon, client.Preconditions{ResourceVersion: &chaperon.ResourceVersion})
		} else if left = append(left, client.ObjectKeyFromObject(&chaperon)); chaperon.Spec.Stop == nil {
			stepErr = i.there.Patch(ctx, &chaperon, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"stop": {}}}`)))
		}
		if apierrors.IsConflict(stepErr) {
			left = append(left, client.ObjectKeyFromObject(&chaperon))
		} else {
			err = cmp.Or(err, client.IgnoreNotFound(stepErr))
		}
	}
	return left, err
}

func (i *inheritance) finish(ctx context.Context) error {
	if err := i.setJoined(ctx, i.source.id); err != nil {
		return err
	}
	i.reportf("%s: taken over from source %s", i.declared, i.from)
	return nil
}

func (i *inheritance) setJoined(ctx context.Context, source types.UID) error {
	return i.source.Patch(ctx, i.declared.Object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.JoinedSourceAnnotation, source)))
}
