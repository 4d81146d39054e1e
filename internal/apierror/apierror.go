// Package apierror sorts the errors of an API server.
package apierror

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsRefusal reports whether the API server judged a create, as opposed to not
// getting to it. An admission webhook that is down fails with 500, and counts:
// the pod is better off elsewhere. The object may exist all the same.
func IsRefusal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	switch code := status.Status().Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return code <= http.StatusInternalServerError
	}
}

// IsMissingNamespace reports whether a create failed because its namespace does not exist.
func IsMissingNamespace(err error) bool {
	var status apierrors.APIStatus
	return apierrors.IsNotFound(err) && errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Kind == "namespaces"
}
