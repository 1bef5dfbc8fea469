package jsonedit

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// container draws an object or a list in any layout, and records the path of each one in it.
func container(t *rapid.T, path Path, object bool, found *[]Path) string {
	*found = append(*found, path)
	gap := func() string {
		return rapid.SampledFrom([]string{"", " ", "\n", "\n  ", "\r\n\t", "\n\n", " // c \n", "/* c */", "\n/* c\n*/ ", " //\r\n "}).Draw(t, "gap")
	}
	var items []string
	for i := range rapid.IntRange(0, 3).Draw(t, "items") {
		var step any = i
		label, value := "", "1"
		if object {
			step = fmt.Sprint("k", i)
			label = fmt.Sprintf("%q%s:%s", step, gap(), gap())
		}
		if len(path) < 2 && rapid.Bool().Draw(t, "nested") {
			value = container(t, path.To(step), rapid.Bool().Draw(t, "object"), found)
		}
		items = append(items, gap()+label+value+gap())
	}
	if len(items) == 0 || rapid.Bool().Draw(t, "trailing comma") {
		items = append(items, gap())
	}
	if object {
		return "{" + strings.Join(items, ",") + "}"
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestRemoveUndoesAdding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var containers, added []Path
		original := container(t, nil, true, &containers)
		d, err := Parse(original)
		if err != nil {
			t.Fatal(err)
		}
		for i := range rapid.IntRange(1, 3).Draw(t, "additions") {
			list := rapid.SampledFrom(containers).Draw(t, "where")
			if d.at(list).Value.Kind() == Object {
				list = list.To(fmt.Sprint("new", i), "list")
			}
			added = append(added, list.To(d.Len(list)))
			if d.Append(list, "mine"); d.Text(added[i]) != "mine" {
				t.Fatalf("%s is missing from %q (%v)", added[i], d.text, d.err)
			}
		}
		edited := d.text
		for _, path := range slices.Backward(added) {
			d.Remove(path)
		}
		if got, err := d.Result(); got != original || err != nil || d.Spent() {
			t.Fatalf("%q became %q and then %q (%v)", original, edited, got, err)
		}
	})
}

func TestRemoveKeepsTheNeighbours(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original := rapid.Custom(func(t *rapid.T) string { return container(t, nil, true, new([]Path)) }).
			Filter(func(object string) bool { return strings.Contains(object, `"k0"`) }).Draw(t, "object with a member")
		d, _ := Parse(original)
		names := d.Names(nil)
		i := rapid.IntRange(0, len(names)-1).Draw(t, "which")
		member := itemsOf(&d.root)[i]
		outside := original[:member.first.StartOffset] + " " + original[member.value.EndOffset:]
		d.Remove(Path{names[i]})
		got, err := d.Result()
		if err != nil || !slices.Equal(d.Names(nil), slices.Delete(names, i, i+1)) || strings.Count(got, "/") != strings.Count(outside, "/") {
			t.Fatalf("%q became %q (%v)", original, got, err)
		}
	})
}

func TestFollowsTheIndentation(t *testing.T) {
	d, _ := Parse("{\n\t\"a\": 1 // why\n}\n")
	d.Append(Path{"b"}, "<&>")
	if got, _ := d.Result(); got != "{\n\t\"a\": 1, // why\n\t\"b\": [\n\t\t\"<&>\"\n\t]\n}\n" {
		t.Errorf("got %q", got)
	}
}
