// Package mark stands in for the parts of a string that cannot be known without running the command.
//
// A mark is a Unicode noncharacter. So a partly known value is still a string: it can be joined,
// stored in a variable, sent down a pipe, and parsed again as a script.
package mark

import "strings"

// Marks for text of which only the shape is known.
const (
	// Name is a piece of an ordinary file name: not empty, with no slash and no leading dot.
	Name = "\uFDD0"
	// Some is a selection of the paths below a folder, at any depth.
	Some = "\uFDD1"
	// All is every path below a folder.
	All = "\uFDD2"
	// NoTemp follows a slash as the value of a $TMPDIR that may well be empty.
	NoTemp = "\uFDD3"
)

// Opaque marks, which may be any text or none.
const (
	Unknown = "\uFDD4"
	// Unset is a variable that the command does not set.
	Unset = "\uFDD5"
)

// Taints are opaque marks that say where the text came from. They survive filters.
const (
	Downloaded = "\uFDD6"
	Decoded    = "\uFDD7"
	// Secret is the content of a key or credentials file, and Token a single credential.
	Secret = "\uFDD8"
	Token  = "\uFDD9"
	// Daemon is the result of a search for guardfs's processes.
	Daemon = "\uFDDA"
	// Shell is the output of a shell that takes its commands from its input.
	Shell = "\uFDDB"
)

const (
	lead   = "\xef\xb7" // the first two bytes of every mark
	taints = Downloaded + Decoded + Secret + Token + Daemon + Shell
	opaque = Unknown + Unset + taints
	every  = Name + Some + All + NoTemp + opaque
)

func containsAny(text, marks string) bool {
	return strings.Contains(text, lead) && strings.ContainsAny(text, marks)
}

// In reports whether text has any mark.
func In(text string) bool { return containsAny(text, every) }

// IsOpaque reports whether text has an opaque mark.
func IsOpaque(text string) bool { return containsAny(text, opaque) }

// StartsOpaque reports whether text begins with an opaque mark.
func StartsOpaque(text string) bool {
	return len(text) >= len(Unknown) && IsOpaque(text[:len(Unknown)])
}

// OnlyOpaque reports whether text is opaque marks and white space alone.
func OnlyOpaque(text string) bool { return strings.Trim(text, opaque+" \t\n") == "" }

// IsForeignCode reports whether text holds something downloaded or decoded.
func IsForeignCode(text string) bool { return containsAny(text, Downloaded+Decoded) }

// From returns unknown text that carries the taints of the sources.
func From(sources ...string) string {
	result := Unknown
	for _, source := range sources {
		if !strings.Contains(source, lead) {
			continue
		}
		for _, taint := range taints {
			if strings.ContainsRune(source, taint) && !strings.ContainsRune(result, taint) {
				result += string(taint)
			}
		}
	}
	return result
}

func replace(text, marks, with string) string {
	if !containsAny(text, marks) {
		return text
	}
	var out strings.Builder
	inRun := false
	for _, c := range text {
		marked := c >= '\uFDD0' && strings.ContainsRune(marks, c)
		if !marked {
			out.WriteRune(c)
		} else if !inRun {
			out.WriteString(with)
		}
		inRun = marked
	}
	return out.String()
}

// Fill replaces each run of opaque marks.
func Fill(text, with string) string { return replace(text, opaque, with) }

// AsGlob replaces each run of marks with a star.
func AsGlob(text string) string { return replace(text, every, "*") }

// Show makes text fit for a person.
func Show(text string) string {
	return AsGlob(Fill(strings.ReplaceAll(text, "/"+NoTemp, "$TMPDIR"), "..."))
}

// Merge returns a value that stands for both a and b.
func Merge(a, b string) string {
	if a == b {
		return a
	}
	split := strings.LastIndexByte(a, '/') + 1
	ordinary := func(name string) bool {
		return name != "" && name[0] != '.' && !strings.ContainsAny(name, "/* \n"+All+opaque)
	}
	if strings.HasPrefix(b, a[:split]) && ordinary(a[split:]) && ordinary(b[split:]) {
		return a[:split] + Name
	}
	return From(a, b)
}
