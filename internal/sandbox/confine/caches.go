//go:build linux

package confine

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// A cache is a place whose content a tool can fetch or build again. Folders that also hold installed
// programs or credentials, such as ~/.cargo and ~/.cache itself, are not caches.
type cache struct {
	// tools are the programs that use it. A missing cache is made only if one of them is installed.
	tools string
	// choices are where it may be, as for [locate].
	choices []string
	create  func(string) error
}

func folder(tools string, choices ...string) cache { return cache{tools, choices, makeFolder} }

// xdgCache is a folder in the user's cache folder, unless a variable moves it.
func xdgCache(tools, name string, variables ...string) cache {
	return folder(tools, append(variables, "$XDG_CACHE_HOME/"+name, "$HOME/.cache/"+name)...)
}

func cargoCache(name string, create func(string) error) cache {
	return cache{"cargo", []string{"$CARGO_HOME/" + name, "$HOME/.cargo/" + name}, create}
}

// A function, so that no other verb pays for building the table.
func caches() []cache {
	return []cache{
		xdgCache("go", "go-build", "$GOCACHE"),
		folder("go", "$GOMODCACHE", "$GOPATH/pkg/mod", "$HOME/go/pkg/mod"),
		folder("go", "$GOPATH/pkg/sumdb", "$HOME/go/pkg/sumdb"),
		xdgCache("golangci-lint", "golangci-lint", "$GOLANGCI_LINT_CACHE"),

		folder("npm", "$npm_config_cache", "$NPM_CONFIG_CACHE", "$HOME/.npm"),
		xdgCache("npm", "node-gyp"),
		xdgCache("yarn", "yarn", "$YARN_CACHE_FOLDER"),
		folder("yarn", "$YARN_GLOBAL_FOLDER", "$XDG_DATA_HOME/yarn/berry", "$HOME/.yarn/berry"),
		xdgCache("pnpm", "pnpm"),
		folder("pnpm", "$npm_config_store_dir", "$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store", "$HOME/.local/share/pnpm/store"),
		folder("pnpm", "$XDG_RUNTIME_DIR/pnpm-store-operation-locks-"+strconv.Itoa(os.Geteuid())),
		folder("bun", "$BUN_INSTALL_CACHE_DIR", "$BUN_INSTALL/install/cache", "$HOME/.bun/install/cache"),
		xdgCache("deno", "deno", "$DENO_DIR"),

		xdgCache("pip pip3 python3", "pip", "$PIP_CACHE_DIR"),
		xdgCache("uv", "uv", "$UV_CACHE_DIR"),

		cargoCache("registry", makeFolder),
		cargoCache("git", makeFolder),
		cargoCache(".package-cache", makeFile("")),
		cargoCache(".package-cache-mutate", makeFile("")),

		folder("mvn", "$HOME/.m2/repository"),
		xdgCache("ccache", "ccache", "$CCACHE_DIR"),
		xdgCache("composer", "composer", "$COMPOSER_CACHE_DIR"),
	}
}

func (p *Plan) grantCaches() {
	for _, c := range caches() {
		if !slices.ContainsFunc(strings.Fields(c.tools), installed) {
			c.create = nil
		}
		p.offer(locate(c.choices...), everything, c.create)
	}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
