//go:build !linux

package realnode

func kernelLacks() []string { return []string{"Linux: use a virtual machine"} }

func isolate() error { return Check() }
