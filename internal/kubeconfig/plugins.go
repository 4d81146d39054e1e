package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/json"

	"outrigger.dev/outrigger/internal/document"
)

// execExtension is the extension of a cluster that its plugin is given.
const execExtension = "client.authentication.k8s.io/exec"

// Plugins are the exec plugins that the operator allows, by name.
type Plugins map[string]clientcmdapi.ExecConfig

// LoadPlugins reads a file of access providers, as the cluster inventory API has them.
// For "" there are none.
func LoadPlugins(path string) (Plugins, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = document.One(data)
	}
	var file struct {
		Providers []struct {
			Name       string                 `json:"name"`
			ExecConfig clientcmdv1.ExecConfig `json:"execConfig"`
		} `json:"providers"`
	}
	if err == nil && data != nil {
		unknown, decodeErr := json.UnmarshalStrict(data, &file)
		err = errors.Join(append(unknown, decodeErr)...)
	}
	plugins := Plugins{}
	for i, provider := range file.Providers {
		var exec clientcmdapi.ExecConfig
		if provider.Name == "" || provider.ExecConfig.Command == "" {
			err = errors.Join(err, fmt.Errorf("providers[%d] needs a name and an execConfig.command", i))
		}
		err = errors.Join(err, clientcmdv1.Convert_v1_ExecConfig_To_api_ExecConfig(&provider.ExecConfig, &exec, nil))
		exec.APIVersion, exec.InteractiveMode = cmp.Or(exec.APIVersion, "client.authentication.k8s.io/v1"), clientcmdapi.NeverExecInteractiveMode
		plugins[provider.Name] = exec
	}
	if err != nil {
		return nil, fmt.Errorf("credential plugins in %s: %w", path, err)
	}
	return plugins, nil
}

// FromProfile connects to a ClusterProfile's cluster, through the first of its access
// providers that the operator has a plugin for.
func FromProfile(object *unstructured.Unstructured, plugins Plugins) (*rest.Config, error) {
	var profile struct {
		Status struct {
			AccessProviders []struct {
				Name    string              `json:"name"`
				Cluster clientcmdv1.Cluster `json:"cluster"`
			} `json:"accessProviders"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &profile); err != nil {
		return nil, err
	}
	var offered []string
	for _, provider := range profile.Status.AccessProviders {
		name, given := provider.Name, provider.Cluster
		if _, allowed := plugins[name]; !allowed {
			offered = append(offered, name)
			continue
		}
		cluster := &clientcmdapi.Cluster{
			Server: given.Server, TLSServerName: given.TLSServerName, ProxyURL: given.ProxyURL,
			CertificateAuthority: given.CertificateAuthority, CertificateAuthorityData: given.CertificateAuthorityData,
		}
		if i := slices.IndexFunc(given.Extensions, func(e clientcmdv1.NamedExtension) bool { return e.Name == execExtension }); i >= 0 {
			cluster.Extensions = map[string]runtime.Object{execExtension: &runtime.Unknown{Raw: given.Extensions[i].Extension.Raw, ContentType: runtime.ContentTypeJSON}}
		}
		return inlineConfig(&clientcmdapi.Config{
			Clusters:  map[string]*clientcmdapi.Cluster{name: cluster},
			AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Exec: &clientcmdapi.ExecConfig{Command: name}}},
			Contexts:  map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		}, name, plugins)
	}
	return nil, fmt.Errorf("its access providers are %q, and there are plugins for %q: add one to the chart value source.credentialPlugins", offered, slices.Sorted(maps.Keys(plugins)))
}
