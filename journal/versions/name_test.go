package versions

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPlaceIsAsDocumented(t *testing.T) {
	folders, name := Key{Step: 3, Seq: 17, Cause: Deleted, Path: "src/名 a.py"}.place()
	if want := "17d-src%2F名%20a%2Epy"; name != want || folders != nil {
		t.Fatalf("got %q in %q, want %q", name, folders, want)
	}
}

func TestEveryPathComesBackFromItsPlace(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	component := rapid.Map(rapid.SliceOfN(piece, 1, 20), func(pieces []string) string {
		name := strings.NewReplacer("/", "", "\x00", "").Replace(strings.Join(pieces, "")) + "x"
		return name[max(len(name)-255, 0):]
	})
	rapid.Check(t, func(t *rapid.T) {
		key := Key{Step: 1, Seq: rapid.Uint64().Draw(t, "seq"), Cause: Overwritten, Path: strings.Join(rapid.SliceOfN(component, 1, 6).Draw(t, "path"), "/")}
		folders, name := key.place()
		pieces := ""
		for _, part := range append(folders, name) {
			if len(part) > 255 || strings.ContainsAny(part, "./") {
				t.Fatalf("%q is too long for a name, or has an extension", part)
			}
		}
		for _, folder := range folders {
			pieces += strings.TrimPrefix(folder, pieceMark)
		}
		if got, ok := parse(1, pieces, name); !ok || got != key {
			t.Fatalf("%+v came back as %+v, %t", key, got, ok)
		}
	})
}

func TestNoNameLeadsOutOfTheWorkspace(t *testing.T) {
	for _, name := range []string{"1d-%2E%2E%2Fx", "1d-a%2F%2E%2E%2F%2E%2E%2Fx", "1d-%2Fetc", "1d-", "1d-a%00", "1x-a", "d-a", "1d-a.txt", "01d-a"} {
		if key, ok := parse(1, "", name); ok {
			t.Errorf("%q was read as %+v", name, key)
		}
	}
}
