package fleet

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const sample = `{
"apiVersion": "v1", "kind": "Config", "current-context": "main",
"contexts": [{"name": "main", "context": {"cluster": "c", "user": "u"}}, {"name": "spare", "context": {"cluster": "c", "user": "u"}}],
"clusters": [{"name": "c", "cluster": {"server": "https://target.invalid"}}],
"users": [{"name": "u", "user": {"token": "s3cret"}}]
}
`

func accessWith(data, key, context string) Access {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "gpu"}, Data: map[string][]byte{"config": []byte(data)}}
	return SecretAccess(secret, &v1alpha1.KubeconfigSecret{Key: key, Context: context}, nil)
}

func TestSecretAccessReadsWhatPeopleSave(t *testing.T) {
	asYAML := strings.NewReplacer("{\n", "", "\n}\n", "\n", ",\n", "\n", `"v1", `, "v1\n", `"Config", `, "Config\n").Replace(sample)
	for name, data := range map[string]string{
		"JSON": sample, "YAML": asYAML, "JSON with a byte order mark": "\ufeff" + sample,
		"CRLF and empty documents": strings.ReplaceAll("\ufeff---\n"+asYAML+"---\n", "\n", "\r\n"),
	} {
		if got := accessWith(data, "config", ""); !got.Usable() || got.config.Host != "https://target.invalid" || got.config.BearerToken != "s3cret" {
			t.Errorf("%s: got %v, with the problem %v", name, got.config, got.problem)
		}
	}
}

func TestSecretAccessNamesTheCauseAndNeverTheCredential(t *testing.T) {
	edited := func(old, with string) Access {
		return accessWith(strings.Replace(sample, old, with, 1), "config", "")
	}
	user := func(field string) Access { return edited(`"token"`, field+`, "token"`) }
	cluster := func(field string) Access { return edited(`"server"`, field+`, "server"`) }
	for _, tc := range []struct {
		access Access
		cause  string
	}{
		{user(`"exec": {"command": "s3cret"}`), "uses exec,"},
		{user(`"auth-provider": {"name": "s3cret"}`), "uses auth-provider,"},
		{user(`"tokenFile": "s3cret"`), "uses tokenFile,"},
		{user(`"client-certificate": "s3cret"`), "uses client-certificate,"},
		{user(`"client-key": "s3cret"`), "uses client-key,"},
		{cluster(`"certificate-authority": "s3cret"`), "uses certificate-authority,"},
		{cluster(`"proxy-url": "ftp://u:s3cret@proxy.invalid"`), "inconsistent"},
		{edited("https://", "http://"), "https://HOST"},
		{edited("https://", "https://u:s3cret@"), "https://HOST"},
		{edited(`"name": "u"`, `"name": "other"`), `the user "u"`},
		{edited(`"s3cret"`, `*s3cret`), "not one YAML or JSON document"},
		{edited(`"s3cret"`, `"s3cret" x`), "at line"},
		{edited(`"s3cret"`, `["s3cret"]`), "not a kubeconfig"},
		{edited(`"users": [`, `"users": [{"name": "u", "user": {"token": "s3cret"}}, `), "not a kubeconfig"},
		{accessWith("s3cret", "config", ""), "not a kubeconfig"},
		{accessWith(sample, "value", ""), `kubeconfigSecret.key to one of ["config"]`},
		{accessWith(sample, "config", "other"), `kubeconfigSecret.context to one of ["main" "spare"]`},
	} {
		got := tc.access.problem
		if tc.access.Usable() || got.Reason != ReasonInvalidKubeconfig || !strings.HasPrefix(got.Message, "Secret team/gpu: ") ||
			!strings.Contains(got.Message, tc.cause) || strings.Contains(got.Message, "s3cret") {
			t.Errorf("got the problem %v, want one with %q and no credential", got, tc.cause)
		}
	}
}

func TestAccessChangesWithItsCredentialsOnly(t *testing.T) {
	id := accessWith(sample, "config", "").id
	if accessWith(sample, "config", "").id != id {
		t.Error("the same Secret would reconnect")
	}
	if accessWith(strings.Replace(sample, "s3cret", "rotated", 1), "config", "").id == id || accessWith(sample, "config", "spare").id == id {
		t.Error("a new token or context would not reconnect")
	}
}
