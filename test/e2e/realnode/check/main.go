// Command check says what this machine lacks to run a real node, and fails if that is anything.
package main

import (
	"fmt"
	"os"

	"outrigger.dev/outrigger/test/e2e/realnode"
)

func main() {
	if err := realnode.Check(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}
