// Package join makes one cluster a target of another, with the credentials of
// someone who administers both. Every step is safe to repeat.
package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// DefaultTimeout bounds a join whose Options set no Timeout.
const DefaultTimeout = time.Minute

// Options says which clusters to join, and how.
type Options struct {
	// Source and Target are the user's own connections to the two clusters.
	Source, Target *rest.Config
	// SourceContext and TargetContext name those connections in advice. Optional.
	SourceContext, TargetContext string
	// Name is the name of the ClusterTarget.
	Name string
	// Server is the target's URL as the source's pods reach it. The default is
	// what an earlier join was given, and otherwise the user's own address.
	Server string
	// TLSServerName is the name to expect in the certificate at Server. By
	// default it is worked out from the certificate that the user is shown.
	TLSServerName string
	// ClusterLabels are added to those of the ClusterTarget.
	ClusterLabels map[string]string
	// Rotate gives the source a new token, and revokes the old once the new one works.
	Rotate bool
	// Timeout bounds the whole join.
	Timeout time.Duration
	// Progress gets a line for each step, and warnings. Optional.
	Progress io.Writer
}

func (o Options) validate() error {
	if problems := validation.IsDNS1123Subdomain(o.Name); len(problems) > 0 {
		return fmt.Errorf("%q cannot name a ClusterTarget, choose another with --name: %s", o.Name, strings.Join(problems, "; "))
	}
	if problems := metavalidation.ValidateLabels(o.ClusterLabels, field.NewPath("--cluster-label")); len(problems) > 0 {
		return problems.ToAggregate()
	}
	if o.Server != "" {
		if _, err := kubeconfig.ParseServer(o.Server); err != nil {
			return fmt.Errorf("--server: %w", err)
		}
	}
	return nil
}

func (o Options) label(spec *v1alpha1.TargetSpec) {
	for key, value := range o.ClusterLabels {
		if spec.ClusterLabels == nil {
			spec.ClusterLabels = map[string]v1alpha1.LabelValue{}
		}
		spec.ClusterLabels[key] = v1alpha1.LabelValue(value)
	}
}

// joiner holds what the steps of one join share.
type joiner struct {
	Options
	source, target *cluster
	// gangScheduler is the target's, or "".
	gangScheduler string
	// cannotGrow says that the target shows no sign of an autoscaler.
	cannotGrow bool
}

// Run joins the clusters, and returns when the ClusterTarget is Ready.
func Run(ctx context.Context, opts Options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()

	j := &joiner{Options: opts}
	if err := j.connect(ctx); err != nil {
		return err
	}
	// Refuse before anything is written.
	previous, err := j.existingTarget(ctx)
	if err != nil {
		return err
	}
	var all v1alpha1.ClusterTargetList
	if err := j.source.List(ctx, &all); err != nil {
		return fmt.Errorf("list ClusterTargets in the source: %w", err)
	}
	if err := j.refuseIfRestored(ctx, all.Items...); err != nil {
		return err
	}
	old, err := connectionOf(ctx, j.source, declared.Of(previous))
	if err != nil {
		return fmt.Errorf("read the kubeconfig of ClusterTarget %s: %w", j.Name, err)
	}
	twins := j.twinsAmong(all.Items)
	if j.Rotate && len(twins) > 0 {
		return fmt.Errorf("ClusterTarget %s is the same cluster, and would lose its token: unjoin it first", twins[0])
	}
	wanted, err := j.prepareAccess(ctx, previous)
	if err != nil {
		return err
	}
	target, err := j.writeTarget(ctx, wanted)
	if err != nil {
		return err
	}
	if err = j.awaitTarget(ctx, target); err == nil {
		for _, twin := range twins {
			j.reportf("Warning: ClusterTarget %s is the same cluster, so its room is counted twice", twin)
		}
		if wanted.secret != nil && j.isDeclared(previous) && !sameSecret(j.declaredSecret(), wanted.secret) {
			if wanted, err = j.moveToDeclared(ctx, wanted); err != nil {
				return err
			}
		}
	}
	if err = errors.Join(err, j.settle(ctx, previous, wanted, err == nil)); err != nil || wanted.secret == nil {
		return err
	}
	return j.revokeReplaced(ctx, old, wanted, len(twins) > 0)
}

func (j *joiner) connect(ctx context.Context) (err error) {
	if j.source, err = inspect(ctx, sourceSide, j.Source, j.SourceContext, j.Timeout); err != nil {
		return err
	}
	j.reportf("Source: cluster %s, with Outrigger in namespace %s", j.source.id, j.source.namespace)
	if j.target, err = inspect(ctx, targetSide, j.Target, j.TargetContext, j.Timeout); err != nil {
		return err
	}
	j.reportf("Target: cluster %s, with Outrigger in namespace %s", j.target.id, j.target.namespace)
	j.cannotGrow = j.findAutoscalers(ctx)
	if j.gangScheduler, err = j.target.gangScheduler(ctx); j.gangScheduler != "" {
		j.reportf("Target: scheduler %s takes gangs", j.gangScheduler)
	}
	return err
}

// prepareAccess makes all that the ClusterTarget will refer to.
func (j *joiner) prepareAccess(ctx context.Context, previous *v1alpha1.ClusterTarget) (access, error) {
	if j.source.id == j.target.id {
		j.reportf("The source and the target are one cluster, which needs no address or credentials")
		return access{}, nil
	}
	seen, err := observe(ctx, j.target.config)
	if err != nil {
		return access{}, err
	}
	identity, err := j.grant(ctx)
	if err != nil {
		return access{}, err
	}
	asked := override{server: j.Server, tlsServerName: j.TLSServerName}.orRememberedBy(previous, j.isDeclared(previous))
	endpoint, err := chooseEndpoint(seen, asked, identity.clusterCA)
	if err != nil {
		return access{}, err
	}
	for _, warning := range warnings(seen, asked) {
		j.reportf("Warning: %s", warning)
	}
	secret, err := j.writeKubeconfig(ctx, endpoint, identity.token, previous)
	return access{secret: secret, asked: asked, token: identity.secret}, err
}

func (j *joiner) reportf(format string, args ...any) {
	if j.Progress != nil {
		_, _ = fmt.Fprintf(j.Progress, format+"\n", args...)
	}
}
