package timeline

import (
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"

	"guardfs/internal/text"
)

var (
	plain   = tcell.StyleDefault
	bold    = plain.Bold(true)
	faint   = plain.Dim(true)
	reverse = plain.Reverse(true)
	red     = plain.Foreground(tcell.ColorMaroon)
	green   = plain.Foreground(tcell.ColorGreen)
	yellow  = plain.Foreground(tcell.ColorOlive)
	cyan    = plain.Foreground(tcell.ColorTeal)
)

type span struct {
	text  string
	style tcell.Style
}

// A row is a line of the screen, or a part of one.
type row []span

func styled(s tcell.Style, content string) row { return row{{content, s}} }

func (r row) width() (cells int) {
	for _, s := range r {
		cells += uniseg.StringWidth(s.text)
	}
	return cells
}

// fit cuts or pads the row to a width.
func (r row) fit(width int) (fitted row) {
	if width <= 0 {
		return nil
	}
	if spare := width - r.width(); spare >= 0 {
		return append(r[:len(r):len(r)], span{text: strings.Repeat(" ", spare)})
	}
	room := width - 1
	for _, s := range r {
		head, cells := text.Head(s.text, room)
		fitted, room = append(fitted, span{head, s.style}), room-cells
		if head != s.text {
			break
		}
	}
	return append(fitted, span{"…" + strings.Repeat(" ", room), faint})
}

// restyled returns the row in one style.
func (r row) restyled(s tcell.Style) (changed row) {
	for _, old := range r {
		changed = append(changed, span{old.text, s})
	}
	return changed
}

// keepEnd shortens a path from its start, since its end is what tells it from others.
func keepEnd(path string, width int) string {
	excess := uniseg.StringWidth(path) - width
	if excess <= 0 {
		return path
	}
	head, cells := text.Head(path, excess+1)
	if cells <= excess { // a wide character is in the way
		head, _ = text.Head(path, excess+2)
	}
	return "…" + path[len(head):]
}

// wrap expands tabs and cuts text into lines. Prose is cut between words.
func wrap(whole string, width int, prose bool) (lines []string) {
	for rest := strings.ReplaceAll(whole, "\t", "    "); ; {
		head := rest
		if len(rest) > width { // else it fits, since no character is wider than it has bytes
			head, _ = text.Head(rest, width)
		}
		if head == rest || head == "" {
			return append(lines, rest)
		}
		if space := strings.LastIndexByte(head, ' '); prose && space > 0 {
			head = head[:space+1]
		}
		lines, rest = append(lines, head), rest[len(head):]
	}
}
