package text

import "testing"

func TestDecode(t *testing.T) {
	for encoded, want := range map[string]string{
		"":                                 "",
		"a":                                "a",
		"a\xff\x00":                        "a\xff\x00",
		"\xef\xbb\xbfé\xff":                "é\xff",
		"\xff\xfe\xe9\x00\x3d\xd8\x00\xde": "é😀",
		"\xfe\xff\x00\xe9\x00":             "é\uFFFD",
	} {
		if got := string(Decode([]byte(encoded))); got != want {
			t.Errorf("%q is decoded to %q, want %q", encoded, got, want)
		}
	}
}
