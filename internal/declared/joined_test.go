package declared

import (
	"encoding/base64"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestJoinedTo(t *testing.T) {
	const id = "0b0e1a52-6a54-4f0a-9a3e-3f1c5f0c7d11"
	tokenOf := func(account string) *rest.Config {
		claims := base64.RawURLEncoding.EncodeToString([]byte(`{"sub": "system:serviceaccount:ops:` + account + `"}`))
		return &rest.Config{BearerToken: "header." + claims + ".signature"}
	}
	for name, tc := range map[string]struct {
		annotation string
		connection *rest.Config
		want       types.UID
	}{
		"nothing says":                 {"", nil, ""},
		"the annotation":               {"first", tokenOf("outrigger-source-" + id), "first"},
		"a released join's token":      {"", tokenOf("outrigger-source-" + id), id},
		"an account made by hand":      {"", tokenOf("outrigger-source-hub"), ""},
		"a token that is not a JWT":    {"", &rest.Config{BearerToken: "opaque"}, ""},
		"or only has the shape of one": {"", &rest.Config{BearerToken: "a.b.c"}, ""},
	} {
		target := Of(&v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.JoinedSourceAnnotation: tc.annotation}}})
		if got := target.JoinedTo(tc.connection); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
