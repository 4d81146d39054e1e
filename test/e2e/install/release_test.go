package install

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const repository, tag = "lab.outrigger.dev/outrigger", "e2e"

// loadImage makes an image of bin/outrigger, as `make image-archive` does, and gives it to the node.
func loadImage(f *fixture.Fixture) {
	f.Helper()
	path := filepath.Join(f.TempDir(), "image.tar")
	build := exec.Command("go", "run", "./hack/image", "--tag", repository+":"+tag, "--output", path)
	build.Dir, build.Stderr = root(f), f.Output()
	f.Must(build.Run())

	archive, err := os.Open(path)
	f.Must(err)
	defer archive.Close()
	f.Must(node.Import(f.Ctx, archive))
}

// install installs both sides on the real node, under the restricted Pod Security profile.
func install(f *fixture.Fixture) {
	f.Helper()
	f.Create(f.Source, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: lab.Namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}})
	var pinned corev1.Pod
	realnode.Pinned(&pinned)
	side := lab.Values{"nodeSelector": pinned.Spec.NodeSelector, "tolerations": pinned.Spec.Tolerations}
	values, err := json.Marshal(lab.Values{"image": lab.Values{"repository": repository, "tag": tag}, "source": side, "target": side})
	f.Must(err)
	helm(f, "install", "--set-json", string(values))
}

func helm(f *fixture.Fixture, verb string, flags ...string) {
	f.Helper()
	chart := filepath.Join(root(f), "charts", "outrigger")
	f.Run("helm", append([]string{verb, "outrigger", chart, "--namespace", lab.Namespace, "--wait", "--timeout", "3m"}, flags...)...)
}

// ownPods returns Outrigger's.
func ownPods(f *fixture.Fixture) []corev1.Pod {
	f.Helper()
	var pods corev1.PodList
	f.Must(f.Source.Client.List(f.Ctx, &pods, client.InNamespace(lab.Namespace)))
	return pods.Items
}

func root(f *fixture.Fixture) string {
	f.Helper()
	dir, err := lab.Root()
	f.Must(err)
	return dir
}
