package conformance

import (
	"encoding/json"
	"os"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"k8s.io/kubernetes/test/e2e/framework"
)

// record adds a spec's result to a file. Ginkgo's own reports come only at the end, which can be an hour away.
func record(path string, report ginkgo.SpecReport) {
	// A spec that the filters left out has made no attempt, unlike one that skips itself.
	unchosen := report.State.Is(types.SpecStateSkipped|types.SpecStatePending) && report.NumAttempts == 0
	if unchosen {
		return
	}
	// Parallel processes share the file, so each line is one appending write.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	framework.ExpectNoError(err)
	defer file.Close()
	framework.ExpectNoError(json.NewEncoder(file).Encode(map[string]any{
		"name":    report.FullText(),
		"state":   report.State.String(),
		"seconds": report.RunTime.Seconds(),
		"message": report.Failure.Message,
		"where":   report.Failure.Location.String(),
	}))
}
