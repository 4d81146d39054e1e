// Package text fits other systems' messages into our fields, and matches their names.
package text

import "strings"

// MaxMessage is the size limit, in bytes, of an event's note and of each
// message in a chaperon.
const MaxMessage = 1024

// Truncate cuts s to at most limit bytes, between characters, and marks the cut.
func Truncate(s string, limit int) string {
	const mark = "..."
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(mark)], "") + mark
}
