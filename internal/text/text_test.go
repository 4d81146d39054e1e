package text

import "testing"

func TestTruncate(t *testing.T) {
	for _, tc := range []struct{ name, text, want string }{
		{"a text that just fits is kept", "12345678", "12345678"},
		{"the mark counts towards the limit", "123456789", "12345..."},
		{"a character is never split", "日本語", "日..."},
	} {
		if got := Truncate(tc.text, 8); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
