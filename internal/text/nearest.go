package text

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest answers "did you mean": the lower-case names that a word begins, or else those that it is the fewest slips away from.
func Nearest(word string, names []string) (nearest []string) {
	word = strings.ToLower(word)
	letters := func(text string) string { return string(slices.Sorted(slices.Values([]rune(text)))) }
	least := min(len(word)/3, 2)
	for _, name := range names {
		distance := levenshtein.ComputeDistance(word, name)
		switch {
		case len(word) > 1 && strings.HasPrefix(name, word):
			distance = 0
		case distance == 2 && letters(word) == letters(name): // two letters swapped are one slip
			distance = 1
		}
		if distance < least {
			least, nearest = distance, nil
		}
		if distance == least {
			nearest = append(nearest, name)
		}
	}
	return nearest
}
