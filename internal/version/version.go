// Package version names the build.
package version

// Version is set by the linker.
var Version = "dev"
