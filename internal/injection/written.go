package injection

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// written holds the names that a pod's author wrote.
type written struct {
	containers, volumes, variables sets.Set[string]
}

// managedList is a list in managedFields. Its keys are like k:{"name":"main"}.
type managedList map[string]struct {
	Env managedList `json:"f:env"`
}

// writtenIn reads managedFields, which the API server works out before any webhook has had the pod.
func writtenIn(pod *corev1.Pod) written {
	own := written{sets.New[string](), sets.New[string](), sets.New[string]()}
	for _, entry := range pod.ManagedFields {
		var managed struct {
			Spec struct {
				Init    managedList `json:"f:initContainers"`
				Main    managedList `json:"f:containers"`
				Volumes managedList `json:"f:volumes"`
			} `json:"f:spec"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &managed) != nil {
			continue
		}
		managed.Spec.Volumes.addTo(own.volumes)
		for _, containers := range []managedList{managed.Spec.Init, managed.Spec.Main} {
			containers.addTo(own.containers)
			for _, container := range containers {
				container.Env.addTo(own.variables)
			}
		}
	}
	return own
}

func (l managedList) addTo(names sets.Set[string]) {
	for key := range l {
		var item struct {
			Name string `json:"name"`
		}
		if fields, isItem := strings.CutPrefix(key, "k:"); isItem && json.Unmarshal([]byte(fields), &item) == nil {
			names.Insert(item.Name)
		}
	}
}
