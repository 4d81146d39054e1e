package lab

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	serviceRange = "172.30.0.0/16"
	// APIServiceIP is that of the Service "kubernetes" in every cluster. The API servers'
	// certificates are valid for it, but only a real node makes it lead anywhere.
	APIServiceIP = "172.30.0.1"
)

//go:embed stages.yaml
var kwokStages []byte

// startEtcd starts the one etcd that all clusters share, and returns its URL.
func (l *Lab) startEtcd(ctx context.Context) (string, error) {
	var clientPort, peerPort port
	if err := l.ports.reserve(&clientPort, &peerPort); err != nil {
		return "", err
	}
	url, peerURL := "http://"+clientPort.address(), "http://"+peerPort.address()
	etcd, err := l.launch("etcd", "etcd", []string{
		"--data-dir=" + l.dir.run("etcd"),
		"--listen-client-urls=" + url,
		"--advertise-client-urls=" + url,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--unsafe-no-fsync",
		// All clusters share it, and the benchmark's large pods fill the default of 2 GiB.
		"--quota-backend-bytes=" + fmt.Sprint(8<<30),
		"--log-level=warn",
	}, nil)
	if err != nil {
		return "", err
	}
	l.EtcdPID, _ = etcd.PID()
	return url, waitFor(ctx, "etcd", probe(http.DefaultClient, url+"/readyz"), etcd)
}

func (c *Cluster) startAPIServer(ctx context.Context, etcdURL string) error {
	r := &replica{name: APIServer, ready: probe(c.httpClient, c.Config.Host+"/readyz")}
	flags := append(c.servingFlags(c.apiPort), c.featureGates()...)
	if c.lab.nativePodGroups {
		flags = append(flags, "--runtime-config=scheduling.k8s.io/v1beta1=true")
	}
	err := c.run(ctx, APIServer, r, c.kubernetes("kube-apiserver"), append(flags,
		"--etcd-servers="+etcdURL,
		"--etcd-prefix=/"+c.Name,
		"--advertise-address="+loopback,
		// Endpoints may not be loopback addresses.
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range="+serviceRange,
		fmt.Sprint("--enable-aggregator-routing=", c.lab.webhooksInPods),
		"--token-auth-file="+c.file(tokensFile),
		"--client-ca-file="+c.file(servingCertFile),
		"--kubelet-client-certificate="+c.file(kubeletClientFile),
		"--kubelet-client-key="+c.file(kubeletClientFile),
		// Nothing resolves a node's name.
		"--kubelet-preferred-address-types=InternalIP",
		// With these, a server behind an APIService learns who its caller is.
		"--proxy-client-cert-file="+c.file(frontProxyCertFile),
		"--proxy-client-key-file="+c.file(frontProxyKeyFile),
		"--requestheader-client-ca-file="+c.file(frontProxyCertFile),
		"--requestheader-allowed-names=front-proxy",
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.file(serviceAccountKeyFile),
		"--service-account-signing-key-file="+c.file(serviceAccountKeyFile),
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--allow-privileged",
	), nil)
	if err != nil {
		return err
	}
	info, err := c.Clientset.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("reading the version of %s: %w", c.Name, err)
	}
	c.version = info.GitVersion
	return nil
}

// startControllers starts the rest of the cluster, and returns when a pod would run in it.
func (c *Cluster) startControllers(ctx context.Context) error {
	if err := c.startControllerManager(ctx); err != nil {
		return err
	}
	if err := c.startKwok(ctx); err != nil {
		return err
	}
	if err := c.Autoscaler.announce(ctx); err != nil {
		return err
	}
	c.lab.background.Go(func() { c.Autoscaler.run(c.lab.ctx) })

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.startScheduler(ctx) })
	for i := 1; i <= 2; i++ {
		group.Go(func() error { return c.AddNode(ctx, fmt.Sprintf("%s-cpu-%d", c.Name, i), CPU) })
	}
	group.Go(func() error {
		return waitFor(ctx, "the default ServiceAccount in "+c.Name, func(ctx context.Context) error {
			_, err := c.Clientset.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
			return err
		}, c.replicasOf(ControllerManager)[0].Process)
	})
	return group.Wait()
}

func (c *Cluster) startControllerManager(ctx context.Context) error {
	return c.run(ctx, ControllerManager, &replica{name: ControllerManager}, c.kubernetes("kube-controller-manager"), append(c.controllerFlags(),
		"--secure-port=0",
		"--controllers="+strings.Join(append([]string{"*"}, c.lab.controllers...), ","),
		"--service-account-private-key-file="+c.file(serviceAccountKeyFile),
		"--root-ca-file="+c.file(servingCertFile),
		"--cluster-signing-cert-file="+c.file(servingCertFile),
		"--cluster-signing-key-file="+c.file(servingKeyFile),
		// By default it makes a directory under /usr for these.
		"--flex-volume-plugin-dir="+c.file("volume-plugins"),
	), nil)
}

// startScheduler gives the scheduler a port only because /readyz says when its caches are full.
func (c *Cluster) startScheduler(ctx context.Context) error {
	var p port
	if err := c.lab.ports.reserve(&p); err != nil {
		return err
	}
	path := "/readyz"
	if strings.HasPrefix(c.version, "v1.30.") { // the last release without it
		path = "/healthz"
	}
	r := &replica{name: Scheduler, ready: probe(c.httpClient, "https://"+p.address()+path)}
	return c.run(ctx, Scheduler, r, c.kubernetes("kube-scheduler"), append(c.controllerFlags(), c.servingFlags(p)...), nil)
}

func (c *Cluster) startKwok(ctx context.Context) error {
	stages := c.file("stages.yaml")
	if err := writeFile(stages, kwokStages); err != nil {
		return err
	}
	return c.run(ctx, Kwok, &replica{name: Kwok}, "kwok", []string{
		"--kubeconfig=" + c.file(adminKubeconfigFile),
		"--config=" + stages,
		"--manage-nodes-with-annotation-selector=" + kwokAnnotation + "=" + kwokAnnotationValue,
		"--node-lease-duration-seconds=40",
		fmt.Sprintf("--cidr=10.%d.0.1/16", c.index),
	}, []string{"HOME=" + c.file()}) // so that it reads no configuration of the user's
}

func (c *Cluster) servingFlags(p port) []string {
	return []string{
		"--bind-address=" + loopback,
		"--secure-port=" + p.String(),
		"--tls-cert-file=" + c.file(servingCertFile),
		"--tls-private-key-file=" + c.file(servingKeyFile),
	}
}

func (c *Cluster) controllerFlags() []string {
	return append(c.featureGates(),
		"--kubeconfig="+c.file(adminKubeconfigFile),
		"--leader-elect=false",
		// High enough never to be reached, so that timings show Outrigger's speed.
		"--kube-api-qps=10000",
		"--kube-api-burst=10000",
	)
}

// featureGates names no gate that is not wanted, because an older release would refuse it.
func (c *Cluster) featureGates() []string {
	if !c.lab.nativePodGroups {
		return nil
	}
	return []string{"--feature-gates=GenericWorkload=true"}
}

// kubernetes names a program of this cluster's release.
func (c *Cluster) kubernetes(program string) string {
	return filepath.Join(c.kubernetesDir, program)
}
