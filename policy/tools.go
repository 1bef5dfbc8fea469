package policy

import (
	"path"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
)

// Work says whose work a change in a regenerable tree is.
type Work int

const (
	// AnyonesWork may be a person's or an agent's.
	AnyonesWork Work = iota
	// ToolWork is a tool's, in the place where it installs or builds.
	ToolWork
	// CacheWork is a tool's too, on a file that it makes again whenever that is absent.
	CacheWork
)

const (
	nodePrograms = "{node,nodejs,MainThread,node-MainThread,esbuild}"
	rustPrograms = "{cargo,rustc,rustdoc,clippy-driver}"
)

// toolFiles are matched against a path from the tree's own name down, and the first match decides. A name
// alone proves little, since an interpreter runs anything and `cargo run` becomes the program that it built.
var toolFiles = []struct {
	programs, files string
	work            Work
}{
	{"{python*,pypy*,pytest,uv}", "**/__pycache__/*.pyc*", CacheWork},
	{"{python*,pypy*,pytest,mypy,ruff}", "{.pytest_cache/v,.mypy_cache,.ruff_cache}/**", CacheWork},
	{rustPrograms, "**/{.fingerprint,incremental}/**", CacheWork},
	{rustPrograms, "**/{*.d,*.rmeta,*.rlib,.rustc_info.json}", CacheWork},
	{nodePrograms, "node_modules/.cache/**/*.pack{,_,.gz,.gz_}", CacheWork},
	{nodePrograms, "node_modules/.{cache,vite,vite-temp}/**", ToolWork},
	{"{npm,npx,pnpm,pnpm.cjs,yarn,yarn.cjs,bun}", "node_modules/**", ToolWork},
	{"{pip,pip3*,uv,poetry}", "{bin,lib,lib64,include}/**", ToolWork},
	{rustPrograms, "**/{debug,release,doc}/**", ToolWork},
	{"{build-script-*,cc,cc1*,as,ar,ld,ld.*,rust-lld,mold}", "**/{debug,release}/**", ToolWork},
}

// These are in the same form.
var (
	// manyIntermediates are what a build writes by the thousand for its own use.
	manyIntermediates = []string{
		"**/__pycache__/*.pyc",
		"{.mypy_cache,.ruff_cache}/**",
		"node_modules/.{cache,vite,vite-temp}/**",
		"**/{debug,release}/{.fingerprint,build,deps,examples,incremental}/**",
	}
	intermediateFiles = append([]string{".pytest_cache/**", "*/{CACHEDIR.TAG,.rustc_info.json}"}, manyIntermediates...)
	bulkFiles         = append([]string{"node_modules/*/**/*", "**/site-packages/*/**/*", "*/doc/*/**/*"}, manyIntermediates...)
	// outputFiles are where a build leaves its results, and where a person may put a file beside them.
	outputFiles = []string{"**/{debug,release}/*"}
)

// WorkOf says whose work a change to a file of the tree is, by the names that its process goes by.
func WorkOf(programs []string, tree, file string) Work {
	for _, row := range toolFiles {
		isTool := func(name string) bool { return doublestar.MatchUnvalidated(row.programs, name) }
		if slices.ContainsFunc(programs, isTool) && doublestar.MatchUnvalidated(row.files, fromTree(tree, file)) {
			return row.work
		}
	}
	return AnyonesWork
}

// IsBulk reports whether a file of the tree lies among installed packages or a build's intermediate files.
func IsBulk(tree, file string) bool { return liesIn(bulkFiles, tree, file) }

// IsIntermediate reports whether a file of the tree lies among those that a build or a test run writes for its own use.
func IsIntermediate(tree, file string) bool { return liesIn(intermediateFiles, tree, file) }

// IsOutput reports whether a file of the tree lies where a build leaves its results.
func IsOutput(tree, file string) bool { return liesIn(outputFiles, tree, file) }

func liesIn(places []string, tree, file string) bool {
	return slices.ContainsFunc(places, func(files string) bool { return doublestar.MatchUnvalidated(files, fromTree(tree, file)) })
}

func fromTree(tree, file string) string { return file[len(tree)-len(path.Base(tree)):] }
