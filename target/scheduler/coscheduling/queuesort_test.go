package coscheduling

import (
	"testing"
	"time"
)

func TestQueueOrder(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	queue := []queuePosition{
		{priority: 1, since: late},
		{since: early, namespace: "a", gang: "one"},
		{since: early, namespace: "a", gang: "two"},
		{since: early, namespace: "b", gang: "one"},
		{since: late},
	}
	for i, a := range queue {
		for j, b := range queue {
			if a.before(b) != (i < j) {
				t.Errorf("%+v is before %+v: %t", a, b, a.before(b))
			}
		}
	}
}
