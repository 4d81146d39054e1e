package document

import (
	"strings"
	"testing"
)

func TestOne(t *testing.T) {
	const object = `{"a":1}`
	buffer := `{"a":"` + strings.Repeat("x", 4096-8) + `"}`
	for _, tc := range []struct{ name, data, want, wantErr string }{
		{name: "YAML", data: "a: 1\n", want: object},
		{name: "JSON, indented with tabs", data: "{\n\t\"a\": 1\n}", want: object},
		{name: "a byte order mark and CRLF", data: "\ufeff---\r\na: 1\r\n", want: object},
		{name: "UTF-16, little end first", data: "\xff\xfea\x00:\x00 \x001\x00", want: object},
		{name: "UTF-16, big end first", data: "\xfe\xff\x00a\x00:\x00 \x001", want: object},
		{name: "empty documents around it", data: "# note\n---\n---\na: 1\n---\n# end\n---\n", want: object},
		{name: "a directive, and content after the marker", data: "%YAML 1.1\n--- {a: 1}\n...\n", want: object},
		{name: "one line that just fills a read buffer", data: buffer, want: buffer},
		{name: "strings that look like other types", data: `["1", "no", 2026-01-01, 9007199254740993]`, want: `["1","no","2026-01-01",9007199254740993]`},
		{name: "nothing", data: ""},
		{name: "only comments", data: "---\n# note\n"},
		{name: "two documents", data: "a: 1\n---\nb: 2\n", wantErr: "several documents"},
		{name: "two JSON objects", data: object + "\n" + object, wantErr: "several documents"},
		{name: "text after the end marker", data: "a: 1\n...\nb: 2\n", wantErr: "document start"},
		{name: "a repeated key", data: "a: 1\na: 2\n", wantErr: `"a" already set`},
		{name: "an error, by its line in the file", data: "# note\n---\n\na: b: c\n", wantErr: "line 4"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := One([]byte(tc.data))
			if (err != nil) != (tc.wantErr != "") || err != nil && !strings.Contains(err.Error(), tc.wantErr) {
				t.Fatalf("got the error %v, want %q", err, tc.wantErr)
			}
			if string(got) != tc.want {
				t.Errorf("got %.80q, want %.80q", got, tc.want)
			}
		})
	}
}

func TestAliasesCannotMultiplyADocument(t *testing.T) {
	with := func(aliases int) []byte {
		return []byte("a: &a " + strings.Repeat("x", 16<<10) + "\nb: [" + strings.Repeat("*a,", aliases) + "]")
	}
	if _, err := One(with(5)); err != nil {
		t.Error(err)
	}
	if _, err := One(with(100)); err == nil || !strings.Contains(err.Error(), "aliases") {
		t.Errorf("got the error %v", err)
	}
}
