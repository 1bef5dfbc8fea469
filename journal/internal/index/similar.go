package index

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/policy"
)

// Similar returns the paths with versions that most resemble path.
func Similar(db *kv.DB, path string) ([]string, error) {
	const most = 5
	type candidate struct {
		path     string
		distance int
	}
	var nearest []candidate
	var previous string
	err := db.Scan(kv.Range{Prefix: schema.Key(schema.PathTag)}, func(key, value []byte) error {
		entry := parseEntry(key, value)
		if entry.Loss != ContentLoss || string(entry.Path) == previous {
			return nil
		}
		previous = string(entry.Path)
		if distance, near := resemblance(path, previous); near {
			nearest = append(nearest, candidate{previous, distance})
			slices.SortStableFunc(nearest, func(a, b candidate) int { return a.distance - b.distance })
			nearest = nearest[:min(len(nearest), most)]
		}
		return nil
	})
	paths := make([]string, len(nearest))
	for i, candidate := range nearest {
		paths[i] = candidate.path
	}
	return paths, err
}

// resemblance goes by the file's name, since its folder is what people misremember.
func resemblance(asked, kept string) (distance int, near bool) {
	if policy.InGitFolder(kept) && !strings.Contains(asked, ".git") {
		return 0, false
	}
	askedDir, askedName := disk.Split(strings.ToLower(asked))
	keptDir, keptName := disk.Split(strings.ToLower(kept))
	tolerated := max(len(askedName)/3, 1) + 1
	distance = levenshtein.ComputeDistance(askedName, keptName)
	if len(askedName) >= 3 && strings.Contains(keptName, askedName) {
		distance = min(distance, tolerated)
	}
	near = distance <= tolerated
	if distance *= 2; askedDir != keptDir {
		distance++
	}
	return distance, near
}
