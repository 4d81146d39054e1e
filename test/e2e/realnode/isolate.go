package realnode

import (
	"fmt"
	"os"
)

// isolated says that this process is in the namespaces. Nothing else makes it safe to start a kubelet.
var isolated bool

// Isolate runs this program again in new namespaces, and returns only there. The first process
// exits with the status of that one, or with what the machine lacks. Call it first in TestMain.
func Isolate() {
	if err := isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	isolated = true
}
