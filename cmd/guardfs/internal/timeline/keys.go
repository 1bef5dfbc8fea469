package timeline

import (
	"math"
	"unicode"
	"unicode/utf8"

	"github.com/gdamore/tcell/v2"

	"guardfs/restore/patch"
)

// A key is a character that was typed, or else the complement of the terminal library's number for it.
type key rune

const (
	keyUp        = ^key(tcell.KeyUp)
	keyDown      = ^key(tcell.KeyDown)
	keyLeft      = ^key(tcell.KeyLeft)
	keyRight     = ^key(tcell.KeyRight)
	keyPageUp    = ^key(tcell.KeyPgUp)
	keyPageDown  = ^key(tcell.KeyPgDn)
	keyHome      = ^key(tcell.KeyHome)
	keyEnd       = ^key(tcell.KeyEnd)
	keyTab       = ^key(tcell.KeyTab)
	keyBackTab   = ^key(tcell.KeyBacktab)
	keyEnter     = ^key(tcell.KeyEnter)
	keyEscape    = ^key(tcell.KeyEscape)
	keyBackspace = ^key(tcell.KeyBackspace)
	keyInterrupt = ^key(tcell.KeyCtrlC)
	keyRefresh   = ^key(tcell.KeyCtrlL)
	keyClear     = ^key(tcell.KeyCtrlU)
	keySuspend   = ^key(tcell.KeyCtrlZ)
)

// letterKeys stand for others wherever no text is being typed.
var letterKeys = [...]struct{ letter, means key }{
	{'k', keyUp}, {'j', keyDown}, {'h', keyLeft}, {'l', keyRight}, {'b', keyPageUp}, {' ', keyPageDown}, {'g', keyHome}, {'G', keyEnd},
}

var help = [...]string{
	"Up Down, k j      move; PgUp PgDn Home End go further",
	"Enter, Right      from the steps to the files to the diff",
	"Esc, Left         back; Esc also ends a search",
	"/                 search commands and file names as you type",
	"r                 restore the file, or all that the step took",
	"u                 undo the step: also remove what it made",
	"Ctrl-L            look for new steps",
	"q, Ctrl-C         quit",
	"",
	"r and u show a preview first, and change nothing until you press y.",
	"They keep what they replace, so they can be undone too.",
}

func (m *model) press(k key) {
	if m.status = ""; k == keyInterrupt || m.tooSmall() {
		m.done = k == keyInterrupt || k == 'q'
		return
	}
	if m.typing && m.edit(k) {
		return
	}
	for _, alias := range letterKeys {
		if k == alias.letter {
			k = alias.means
		}
	}
	if m.dialog != nil {
		m.answer(k)
		return
	}
	switch k {
	case 'q':
		m.done = true
	case '?':
		m.dialog = &dialog{}
		for _, line := range help {
			m.dialog.lines = append(m.dialog.lines, patch.Line{Kind: patch.Context, Text: line})
		}
	case '/':
		m.typing, m.focus = true, stepsPane
	case 'r', 'u':
		m.request(k == 'u')
	case keyRefresh:
		m.reload()
		m.detail, m.focus = nil, stepsPane
	case keyEnter, keyRight:
		m.focus = min(m.focus+1, diffPane)
	case keyTab:
		m.focus = (m.focus + 1) % (diffPane + 1)
	case keyLeft, keyBackTab, keyEscape:
		if k == keyEscape && m.focus == stepsPane {
			m.search("")
		}
		m.focus = max(m.focus-1, stepsPane)
	default:
		m.scroll(k)
	}
}

// edit reports whether the key was for the search. The others move through its matches.
func (m *model) edit(k key) bool {
	switch {
	case k == keyEnter || k == keyTab:
		m.typing = false
	case k == keyEscape:
		m.typing = false
		m.search("")
	case k == keyClear:
		m.search("")
	case k == keyBackspace:
		_, size := utf8.DecodeLastRuneInString(m.query)
		m.search(m.query[:len(m.query)-size])
	case k > 0 && unicode.IsGraphic(rune(k)):
		m.search(m.query + string(rune(k)))
	default:
		return k == keyLeft || k == keyRight
	}
	return true
}

// paste types into a search, and does nothing elsewhere: pasted letters are no commands.
func (m *model) paste(text string) {
	if !m.typing {
		return
	}
	query := []rune(m.query)
	for _, c := range text {
		if unicode.IsGraphic(c) {
			query = append(query, c)
		}
	}
	m.search(string(query))
}

func (m *model) request(undo bool) {
	step := m.step()
	if step == nil {
		return
	}
	request := &Request{Step: step.ID, Undo: undo}
	if !undo && m.restoresOneFile() {
		request.File = m.file()
	}
	m.dialog = &dialog{request: request}
}

// answer takes a yes only for a plan that has been on the screen.
func (m *model) answer(k key) {
	d := m.dialog
	switch {
	case d.applying:
	case k == 'y' && d.preview != nil && d.preview.Apply != nil && d.rows > 0:
		d.applying = true
	case k == 'f' && d.preview != nil && d.preview.Forceable:
		forced := *d.request
		forced.Force = true
		m.dialog = &dialog{request: &forced}
	case k == 'n' || k == 'q' || k == '?' || k == keyEscape || k == keyLeft:
		m.dialog = nil
	default:
		d.move(distance(k, d.rows))
	}
}

func (m *model) scroll(k key) {
	switch d := m.shown(); {
	case m.focus == stepsPane:
		m.stepList.move(distance(k, m.stepList.rows))
		m.toOldest, m.sought = k == keyEnd, 0
	case d == nil:
	case m.focus == filesPane:
		d.list.move(distance(k, d.list.rows))
	default:
		d.diff.move(distance(k, d.diff.rows))
	}
}

// distance says how far a key moves where so many rows are in view.
func distance(k key, rows int) int {
	switch k {
	case keyUp:
		return -1
	case keyDown:
		return 1
	case keyPageUp:
		return -max(rows, 1)
	case keyPageDown:
		return max(rows, 1)
	case keyHome:
		return -math.MaxInt32
	case keyEnd:
		return math.MaxInt32
	}
	return 0
}
