// Package sizes shares out the 1.5 MiB that etcd stores of one chaperon, so that a pod which
// was accepted can always report its status, be edited and be stopped.
package sizes

import "encoding/json"

// The limits are on JSON, in which each of &, < and > takes six bytes.
const (
	// Template is for the pod as it is offered.
	Template = 512 << 10
	// Update is for the parts of a pod that can change. A chaperon holds them twice.
	Update = 320 << 10
	// Status is for the delegate's status.
	Status = 256 << 10
)

// Of returns how many bytes an API object takes in a chaperon.
func Of[T any](value T) int {
	encoded, _ := json.Marshal(value) // API types always encode.
	return len(encoded)
}
