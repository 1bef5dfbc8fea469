// Package options splits a command line as getopt would. It rejects nothing: an option that the
// caller does not list is taken to have no value.
package options

import (
	"slices"
	"strings"
)

// A Line is a program's arguments, sorted.
type Line struct {
	Options  []Option
	Operands []string
	// Dashes is how many operands came before "--", or -1.
	Dashes int
}

// An Option is one flag, such as "-r" or "--force", with its value if it has one.
type Option struct{ Name, Value string }

// Parse reads options wherever they stand. valued lists, between spaces, those that take a value.
// One that ends in "?" takes only a value that is attached to it.
func Parse(args []string, valued string) Line { return parse(args, valued, false) }

// Leading is Parse for a program whose options end at its first operand.
func Leading(args []string, valued string) Line { return parse(args, valued, true) }

func parse(args []string, valued string, leading bool) Line {
	line := Line{Dashes: -1}
	for i := 0; i < len(args); i++ {
		arg, wantsNext := args[i], false
		switch {
		case arg == "--":
			line.Dashes = len(line.Operands)
			line.Operands = append(line.Operands, args[i+1:]...)
			return line
		case len(arg) < 2 || arg[0] != '-':
			if leading {
				line.Operands = args[i:]
				return line
			}
			line.Operands = append(line.Operands, arg)
		case arg[1] == '-' || len(arg) > 2 && Listed(valued, arg):
			name, value, attached := strings.Cut(arg, "=")
			line.Options = append(line.Options, Option{name, value})
			wantsNext = !attached && Listed(valued, name)
		default:
			wantsNext = line.addCluster(arg[1:], valued)
		}
		if wantsNext && i+1 < len(args) {
			i++
			line.Options[len(line.Options)-1].Value = args[i]
		}
	}
	return line
}

func (l *Line) addCluster(letters, valued string) (wantsNext bool) {
	for i := range len(letters) {
		name := "-" + letters[i:i+1]
		if required := Listed(valued, name); required || Listed(valued, name+"?") {
			l.Options = append(l.Options, Option{name, letters[i+1:]})
			return required && i+1 == len(letters)
		}
		l.Options = append(l.Options, Option{Name: name})
	}
	return false
}

// Listed reports whether name is one of the words of list, which has spaces between them.
func Listed(list, name string) bool {
	for entry := range strings.SplitSeq(list, " ") {
		if entry == name && name != "" {
			return true
		}
	}
	return false
}

// Is reports whether the option is one of names, which are listed between spaces.
func (o Option) Is(names string) bool { return Listed(names, o.Name) }

// Has reports whether one of the options in names is there, spelled in full.
func (l Line) Has(names string) bool {
	return slices.ContainsFunc(l.Options, func(o Option) bool { return o.Is(names) })
}

// Abbreviates is Has, and also takes the start of a long name, as GNU tools and git do.
func (l Line) Abbreviates(names string) bool {
	return l.Has(names) || slices.ContainsFunc(l.Options, func(o Option) bool {
		return len(o.Name) > 2 && strings.Contains(" "+names, " "+o.Name)
	})
}

// Values returns the value of each option in names, in order.
func (l Line) Values(names string) (values []string) {
	for _, option := range l.Options {
		if option.Is(names) {
			values = append(values, option.Value)
		}
	}
	return values
}

// Value returns the value of the last option in names, or "".
func (l Line) Value(names string) string {
	for _, option := range slices.Backward(l.Options) {
		if option.Is(names) {
			return option.Value
		}
	}
	return ""
}

// Operand returns an operand, or "" if there are too few.
func (l Line) Operand(index int) string {
	if index < len(l.Operands) {
		return l.Operands[index]
	}
	return ""
}

// After returns the operands from index on.
func (l Line) After(index int) []string { return l.Operands[min(index, len(l.Operands)):] }

// AfterOr is After, or the one operand that the program takes in place of none.
func (l Line) AfterOr(index int, usual string) []string {
	if index >= len(l.Operands) {
		return []string{usual}
	}
	return l.Operands[index:]
}
