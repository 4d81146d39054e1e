package workloads

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"

	"outrigger.dev/outrigger/test/lab"
)

// webhookServer is where a controller serves its webhooks, in place of its Service.
type webhookServer struct {
	address *net.TCPAddr
	ca      []byte
}

// newWebhookServer chooses a free port on loopback, and writes a certificate for it to a directory.
func newWebhookServer(dir string) (webhookServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return webhookServer{}, err
	}
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	chain, key, err := cert.GenerateSelfSignedCertKey(address.IP.String(), nil, nil)
	if err != nil {
		return webhookServer{}, err
	}
	return webhookServer{address, chain}, errors.Join(
		os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600),
	)
}

// register applies the webhooks of a kustomization: all, or only those for some resources.
func (s webhookServer) register(ctx context.Context, cluster *lab.Cluster, prefix, kustomization string, only []string) error {
	objects, err := kustomize(ctx, kustomization)
	if err != nil {
		return err
	}
	for _, object := range objects {
		webhooks, found := object.Object["webhooks"].([]any)
		if !found {
			continue
		}
		var served []any
		for _, item := range webhooks {
			webhook := item.(map[string]any)
			var common admissionv1.ValidatingWebhook
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(webhook, &common); err != nil {
				return err
			}
			if only != nil && !slices.Contains(only, common.Rules[0].Resources[0]) {
				continue
			}
			url := fmt.Sprintf("https://%s%s", s.address, *common.ClientConfig.Service.Path)
			if webhook["clientConfig"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&admissionv1.WebhookClientConfig{URL: &url, CABundle: s.ca}); err != nil {
				return err
			}
			served = append(served, webhook)
		}
		object.Object["webhooks"] = served
		// Webhooks are called in the order of these names, so they are those of a real installation.
		object.SetName(prefix + "-" + object.GetName())
		if err := cluster.Apply(ctx, "", object); err != nil {
			return err
		}
	}
	return nil
}

func kustomize(ctx context.Context, dir string) ([]*unstructured.Unstructured, error) {
	kubectl, err := lab.Binary("kubectl")
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, kubectl, "kustomize", dir)
	command.Env, command.Stderr = []string{}, os.Stderr
	manifests, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("kubectl kustomize %s: %w", dir, err)
	}
	return lab.DecodeManifests(manifests)
}
