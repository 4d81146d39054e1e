package chaperon

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/internal/text"
)

// briefMessage is what is left of each message in a status that is too large.
const briefMessage = 64

// fitted cuts a delegate's status, which the caller owns, down to the room that a chaperon keeps
// for it. The phase and the conditions matter most, so they always stay.
func fitted(status *corev1.PodStatus) *corev1.PodStatus {
	// As JSON, which is slow to measure, a status takes less than ten times its size in protobuf.
	fits := func() bool { return status.Size()*10 < sizes.Status || sizes.Of(status) <= sizes.Status }
	if fits() {
		return status
	}
	shorten := func(message *string) { *message = text.Truncate(*message, briefMessage) }
	shorten(&status.Message)
	for i := range status.Conditions {
		shorten(&status.Conditions[i].Message)
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		for _, state := range []corev1.ContainerState{container.State, container.LastTerminationState} {
			if state.Waiting != nil {
				shorten(&state.Waiting.Message)
			}
			if state.Terminated != nil {
				shorten(&state.Terminated.Message)
			}
		}
	}
	if !fits() {
		status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	}
	return status
}
