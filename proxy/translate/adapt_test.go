package translate

import (
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestRewrite(t *testing.T) {
	rules := []v1alpha1.ImageRewrite{{From: "example.com/team/app", To: "mirror/one"}, {From: "example.com", To: "mirror/all/"}, {From: "docker.io/", To: "mirror/hub"}}
	for image, want := range map[string]string{
		"nginx":                  "mirror/hub/library/nginx",
		"user/app:1":             "mirror/hub/user/app:1",
		"example.com/team/app:1": "mirror/one:1",
		"example.com/team/apple": "mirror/all/team/apple",
		"example.company/app":    "example.company/app",
		"example.com:5000/app":   "example.com:5000/app",
		"Not An Image":           "Not An Image",
	} {
		if got := rewrite(image, rules); got != want {
			t.Errorf("%s became %s, want %s", image, got, want)
		}
	}
}
