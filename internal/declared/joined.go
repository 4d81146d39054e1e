package declared

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// JoinedTo returns the source that a target was joined to, or "" if nothing says. Where the annotation
// is missing, the name of the account that `join` made still says. The connection may be nil.
func (t Target) JoinedTo(connection *rest.Config) types.UID {
	if id := t.GetAnnotations()[v1alpha1.JoinedSourceAnnotation]; id != "" || connection == nil || t.Spec.Self {
		return types.UID(id)
	}
	id, _ := strings.CutPrefix(JoinAccount(connection.BearerToken).Name, names.SourceAccountPrefix)
	return types.UID(id)
}

// JoinAccount returns the ServiceAccount of a token that `join` made, or nothing for any other.
// It does not verify the token.
func JoinAccount(token string) v1alpha1.ServiceAccountReference {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return v1alpha1.ServiceAccountReference{}
	}
	var claims struct {
		Subject string `json:"sub"`
	}
	// A token that cannot be read has no subject.
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	_ = json.Unmarshal(payload, &claims)
	namespace, name, err := serviceaccount.SplitUsername(claims.Subject)
	if id, ours := strings.CutPrefix(name, names.SourceAccountPrefix); err != nil || !ours || uuid.Validate(id) != nil {
		return v1alpha1.ServiceAccountReference{}
	}
	return v1alpha1.ServiceAccountReference{Namespace: namespace, Name: name}
}

// Restored says that a source has found itself restored, and what to do.
func Restored(from types.UID) string {
	return fmt.Sprintf("this cluster was restored from the source %s, whose pods may still run: once that is gone for good, run `kubectl outrigger takeover`", from)
}
