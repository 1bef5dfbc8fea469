package timeline

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"
	"golang.org/x/sys/unix"

	"guardfs/internal/text"
)

// A terminal joins the model to the screen, the keyboard and the signals.
type terminal struct {
	*model
	screen   tcell.Screen
	coloured bool

	// finished is where the job that is under way will answer, or nil if there is none.
	finished chan func()
	// pasted is set in the midst of a paste.
	pasted *strings.Builder
	// stopping means that the process is to stop once no job has the journal.
	stopping bool
}

// Run shows the timeline until the person quits, or a signal ends it, which it then
// returns. By then the terminal is as it was, and no call of the history is under way.
func Run(history History, coloured bool) (syscall.Signal, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT, unix.SIGTSTP)
	defer signal.Stop(signals)
	screen, err := openScreen()
	if err != nil {
		return 0, fmt.Errorf("cannot use this terminal: %w; `guardfs log` lists the steps, and `guardfs restore PATH` brings a path back", err)
	}
	t := &terminal{model: newModel(history), screen: screen, coloured: coloured}
	ended := t.loop(signals)
	if t.finished != nil {
		signal.Stop(signals) // so that a second one ends a wait for the journal
		(<-t.finished)()
	}
	return ended, nil
}

func openScreen() (tcell.Screen, error) {
	tcell.SetEncodingFallback(tcell.EncodingFallbackASCII)
	info, err := tcell.LookupTerminfo(os.Getenv("TERM"))
	if err != nil { // a new terminal's name is often unknown at the far end of ssh
		if info, err = tcell.LookupTerminfo("xterm"); err != nil {
			return nil, err
		}
	}
	screen, err := tcell.NewTerminfoScreenFromTtyTerminfo(nil, info)
	if err == nil {
		err = screen.Init()
	}
	return screen, err
}

func (t *terminal) loop(signals <-chan os.Signal) syscall.Signal {
	defer t.screen.Fini()
	t.screen.EnablePaste()
	events := make(chan tcell.Event, 64)
	go t.screen.ChannelEvents(events, nil)
	for !t.done {
		if t.width, t.height = t.screen.Size(); t.finished == nil {
			if t.stopping && t.suspend() != nil {
				return unix.SIGHUP
			}
			t.start(t.nextJob())
		}
		if len(events) == 0 {
			t.draw()
		}
		select {
		case finish := <-t.finished:
			t.finished = nil
			finish()
		case event := <-events:
			if _, lost := event.(*tcell.EventError); lost || event == nil {
				return unix.SIGHUP
			}
			t.handle(event)
		case received := <-signals:
			if received != unix.SIGTSTP {
				return received.(syscall.Signal)
			}
			t.stopping = true
		}
	}
	return 0
}

func (t *terminal) start(next job) {
	if next == nil {
		return
	}
	finished := make(chan func(), 1)
	t.finished = finished
	go func() {
		defer func() {
			if cause := recover(); cause != nil { // only a panic of the loop gives the terminal back
				stack := debug.Stack()
				finished <- func() { panic(fmt.Sprintf("%v\n\n%s", cause, stack)) }
			}
		}()
		finished <- next()
	}()
}

// suspend gives the terminal back until the shell continues the process.
func (t *terminal) suspend() error {
	t.stopping = false
	if session, err := unix.Getsid(0); err != nil || session == unix.Getpgrp() {
		return nil // there is no shell to continue it
	}
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	if err := t.screen.Suspend(); err != nil {
		return err
	}
	if unix.Kill(0, unix.SIGSTOP) == nil {
		<-continued
	}
	return t.screen.Resume()
}

func (t *terminal) handle(event tcell.Event) {
	switch event := event.(type) {
	case *tcell.EventResize:
		t.screen.Sync()
	case *tcell.EventPaste:
		if t.pasted != nil {
			t.paste(t.pasted.String())
		}
		if t.pasted = nil; event.Start() {
			t.pasted = &strings.Builder{}
		}
	case *tcell.EventKey:
		switch k := keyOf(event); {
		case t.pasted != nil && k != "Ctrl-C":
			if event.Key() == tcell.KeyRune {
				t.pasted.WriteRune(event.Rune())
			}
		case k == "Ctrl-Z":
			t.stopping = true
		default:
			if t.press(k); k == "Ctrl-L" {
				t.screen.Sync()
			}
		}
	}
}

func (t *terminal) draw() {
	for y, line := range t.frame(time.Now()) {
		x := 0
		for _, s := range line {
			if !t.coloured {
				s.style = s.style.Foreground(tcell.ColorDefault)
			}
			for rest := s.text; rest != "" && x < t.width; {
				var cells int
				rest, cells = t.screen.Put(x, y, rest, s.style)
				x += max(cells, 1)
			}
		}
	}
	t.screen.Show()
}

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
