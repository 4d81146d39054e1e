package text

import (
	"path"
	"slices"
	"strings"
)

// MatchesAny reports whether a name or a key fits one of some patterns, in which a * matches any text.
func MatchesAny(patterns []string, name string) bool {
	// To path.Match, a * stops at a slash. No name has a colon.
	name = strings.ReplaceAll(name, "/", ":")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(strings.ReplaceAll(pattern, "/", ":"), name) // A malformed pattern matches nothing.
		return matched
	})
}
