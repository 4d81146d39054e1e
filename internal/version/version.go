// Package version names the build.
package version

// Version is set by the linker.
var Version = "dev"

// RuntimePrefix is followed by the proxy's version in a virtual node's containerRuntimeVersion.
const RuntimePrefix = "outrigger://"
