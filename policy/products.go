package policy

import (
	"path"
	"slices"
	"strings"
)

var (
	productFolders    = strings.Fields("build _build builddir target dist out obj CMakeFiles __pycache__ .deps .libs")
	packageFolders    = strings.Fields("node_modules site-packages")
	productExtensions = strings.Fields(".o .obj .lo .ko .a .la .lib .so .dylib .dll .exe .out .elf .gch .pch .class .jar .pyc .elc .beam .hi .rlib .wasm")
	sourceExtensions  = strings.Fields(".c .h .cc .cpp .cxx .hh .hpp .m .s .S .f90 .go .rs .java .kt .cs .swift .py .rb .ex .hs .ts .tsx .sh .md .tex")
)

// NamesProduct guesses from its path alone whether a file is built or installed. A source in a folder named build is still a source.
func NamesProduct(file string) bool {
	folders := strings.Split(path.Dir(file), "/")
	return slices.Contains(productExtensions, path.Ext(file)) || slices.ContainsFunc(folders, NamesPackages) ||
		!NamesSource(file) && slices.ContainsFunc(folders, func(name string) bool { return slices.Contains(productFolders, name) })
}

// NamesSource reports whether a file has the extension of one that people write.
func NamesSource(file string) bool { return slices.Contains(sourceExtensions, path.Ext(file)) }

// NamesPackages reports whether a folder of this name holds installed packages.
func NamesPackages(name string) bool { return slices.Contains(packageFolders, name) }
