package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const terminationGrace = 10 * time.Second

// workload is one of the chart's Deployments, ready to be run as processes.
type workload struct {
	*appsv1.Deployment
	component string
	args      []string
}

func (w *workload) ordinals() (ordinals []int32) {
	for i := range ptr.Deref(w.Spec.Replicas, 1) {
		ordinals = append(ordinals, i)
	}
	return ordinals
}

func (w *workload) replicaName(ordinal int32) string {
	return fmt.Sprintf("%s-%d", w.component, ordinal)
}

// runDeployment does for one of the chart's Deployments what its controller and a kubelet would,
// with processes for pods.
func (c *Cluster) runDeployment(ctx context.Context, deployment *appsv1.Deployment) error {
	w, err := c.prepareWorkload(ctx, deployment)
	if err != nil {
		return err
	}
	return forEach(ctx, w.ordinals(), func(ctx context.Context, i int32) error { return c.runReplica(ctx, w, i) })
}

func (c *Cluster) prepareWorkload(ctx context.Context, deployment *appsv1.Deployment) (*workload, error) {
	spec := &deployment.Spec.Template.Spec
	if len(spec.Containers) != 1 || len(spec.Containers[0].Args) == 0 {
		return nil, fmt.Errorf("cannot run Deployment %s: it must have one container, whose first argument is the subcommand", deployment.Name)
	}
	component := spec.Containers[0].Args[0]
	if component == Scheduler {
		component = SecondScheduler
	}
	if err := c.checkAdmission(ctx, deployment); err != nil {
		return nil, err
	}
	kubeconfig := c.file(component + ".kubeconfig")
	if err := c.writeServiceAccountKubeconfig(ctx, kubeconfig, c.serverFor(component), spec.ServiceAccountName); err != nil {
		return nil, err
	}
	args, err := c.mountVolumes(ctx, component, spec)
	if err != nil {
		return nil, fmt.Errorf("mounting the volumes of Deployment %s: %w", deployment.Name, err)
	}
	return &workload{deployment, component, append(args, "--kubeconfig="+kubeconfig)}, nil
}

func (c *Cluster) runReplica(ctx context.Context, w *workload, ordinal int32) error {
	// The name outlives restarts, which lets a replica take its own lease back at once.
	env, err := environment(&w.Spec.Template.Spec.Containers[0], fmt.Sprintf("%s-%d", w.Name, ordinal))
	if err != nil {
		return fmt.Errorf("cannot run Deployment %s: %w", w.Name, err)
	}
	r, args := &replica{name: w.replicaName(ordinal)}, expand(w.args, env)
	var health port
	if err := c.lab.ports.reserve(&health, &r.metrics, &r.pprof); err != nil {
		return err
	}
	r.ready = probe(http.DefaultClient, "http://"+health.address()+"/readyz")
	args = append(args, "--health-addr="+health.address(), "--metrics-addr="+r.metrics.address(), "--pprof-addr="+r.pprof.address())
	var kubelet port
	for _, declared := range w.Spec.Template.Spec.Containers[0].Ports {
		if p := map[string]*port{"webhook": &r.webhook, "kubelet": &kubelet}[declared.Name]; p != nil {
			if err := c.lab.ports.reserve(p); err != nil {
				return err
			}
			args = append(args, "--"+declared.Name+"-addr="+p.address())
		}
	}
	if err := c.run(ctx, w.component, r, cmp.Or(c.release.program, "outrigger"), args, env); err != nil {
		return err
	}
	// Not before it has been ready: one that cannot start should fail the installation.
	r.KeepAlive()
	return nil
}

func (c *Cluster) stopDeployments() {
	var stopping sync.WaitGroup
	for _, r := range slices.Concat(c.remove(Proxy), c.remove(Agent), c.remove(SecondScheduler)) {
		stopping.Go(func() { r.Stop(terminationGrace) })
	}
	stopping.Wait()
}

// checkAdmission proves that a real cluster would accept the Deployment, and its pods under the
// restricted Pod Security profile.
func (c *Cluster) checkAdmission(ctx context.Context, deployment *appsv1.Deployment) error {
	deployment = deployment.DeepCopy()
	deployment.Namespace = Namespace
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod = pod.DeepCopy()
	pod.Namespace, pod.Name = Namespace, deployment.Name
	for _, object := range []client.Object{deployment, pod} {
		if err := c.Client.Create(ctx, object, client.DryRunAll); err != nil {
			return fmt.Errorf("a cluster would not run Deployment %s: %w", deployment.Name, err)
		}
	}
	return nil
}

func (c *Cluster) writeServiceAccountKubeconfig(ctx context.Context, path, server, serviceAccount string) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(credentialLifetime.Seconds())),
	}}
	request, err := c.Clientset.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, serviceAccount, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("getting a token for ServiceAccount %q: %w", serviceAccount, err)
	}
	return c.writeKubeconfig(path, server, request.Status.Token, Namespace)
}

// mountVolumes makes a directory for each of the container's mounts. It returns the container's
// arguments, and writes its ConfigMaps, with those directories in place of the mount paths.
func (c *Cluster) mountVolumes(ctx context.Context, component string, spec *corev1.PodSpec) ([]string, error) {
	container := &spec.Containers[0]
	var pairs []string
	for _, mount := range container.VolumeMounts {
		pairs = append(pairs, filepath.Clean(mount.MountPath)+"/", c.file("volumes", component, mount.Name, mount.SubPath)+"/")
	}
	paths := strings.NewReplacer(pairs...)
	for _, volume := range spec.Volumes {
		if err := c.writeVolume(ctx, c.file("volumes", component, volume.Name), volume, paths); err != nil {
			return nil, fmt.Errorf("volume %s: %w", volume.Name, err)
		}
	}
	args := slices.Clone(container.Args)
	for i, arg := range args {
		args[i] = paths.Replace(arg)
	}
	return args, nil
}

func (c *Cluster) writeVolume(ctx context.Context, dir string, volume corev1.Volume, paths *strings.Replacer) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil || volume.EmptyDir != nil {
		return err
	}
	files, err := c.filesOf(ctx, volume, paths)
	for name, content := range files {
		err = errors.Join(err, writeFile(filepath.Join(dir, name), content))
	}
	return err
}

func (c *Cluster) filesOf(ctx context.Context, volume corev1.Volume, paths *strings.Replacer) (map[string][]byte, error) {
	if volume.Secret != nil && len(volume.Secret.Items) == 0 {
		secret, err := c.Clientset.CoreV1().Secrets(Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		return secret.Data, err
	}
	if volume.ConfigMap == nil || len(volume.ConfigMap.Items) > 0 {
		return nil, errors.New("the lab mounts only emptyDir volumes, and whole ConfigMaps and Secrets")
	}
	configMap, err := c.Clientset.CoreV1().ConfigMaps(Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
	files := map[string][]byte{}
	for name, content := range configMap.Data {
		files[name] = []byte(paths.Replace(content))
	}
	return files, err
}

// environment resolves a container's variables as the downward API would.
func environment(container *corev1.Container, podName string) ([]string, error) {
	fields := map[string]string{"metadata.name": podName, "metadata.namespace": Namespace, "status.podIP": loopback}
	var env []string
	for _, variable := range container.Env {
		value := variable.Value
		if from := variable.ValueFrom; from != nil {
			if from.FieldRef == nil || fields[from.FieldRef.FieldPath] == "" {
				return nil, fmt.Errorf("variable %s: the lab resolves only the pod's name, namespace and IP", variable.Name)
			}
			value = fields[from.FieldRef.FieldPath]
		}
		env = append(env, variable.Name+"="+value)
	}
	return env, nil
}

// expand returns a copy of args with each $(VARIABLE) replaced.
func expand(args, env []string) []string {
	var pairs []string
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		pairs = append(pairs, "$("+name+")", value)
	}
	replacer := strings.NewReplacer(pairs...)
	expanded := make([]string, len(args))
	for i, arg := range args {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
}
