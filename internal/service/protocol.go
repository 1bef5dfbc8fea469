package service

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/control"
	"guardfs/internal/disk"
	"guardfs/internal/proc"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/journal/survey"
	"guardfs/policy"
)

// ErrGuarded refuses to a guarded process what only the person may do.
var ErrGuarded = errors.New("this is for the person to do, and is refused inside a guarded session; run it from a terminal outside `guardfs run`")

var sentinels = control.Sentinels{
	"not found": journal.ErrNotFound, "damaged": journal.ErrDamaged, "guarded": ErrGuarded, "no space": unix.ENOSPC,
	"protected": policy.ErrProtected,
}

// Status describes a mount.
type Status struct {
	PID   int
	Since disk.Time
	// Temporary means that the last `guardfs run` to leave unmounts it.
	Temporary  bool
	AllowOther bool
	// Watching means that changes beneath the mount are seen at once.
	Watching bool
	Sessions []LiveSession
	// Survivors means that something which an earlier session started still runs.
	Survivors bool
	// StoppedRecovery is the pid of a restore or undo that stands still, and so holds up all others.
	StoppedRecovery int
	// Session is the asking process's `guardfs run`, if it has one.
	Session string
	// Host is the pid of the agent or shell that started the asking process.
	Host int
	// Policy is the one that holds for the asking process.
	Policy *policy.Policy
}

// A LiveSession is a `guardfs run` that has not ended.
type LiveSession struct {
	ID, Command string
	PID         int
}

type (
	none        struct{}
	pageRequest struct {
		Step   journal.StepID
		Before uint64
		Limit  int
	}
	summarizeRequest struct {
		Step     journal.StepID
		Revision uint64
		Summary  journal.Summary
	}
	finishRequest struct {
		Step      journal.StepID
		TakenBack []journal.StepID
	}
	announcement struct {
		Call  rulings.Call
		Paths []string
		Step  journal.StepID
	}
	admission struct {
		Ruling rulings.Ruling
		Paths  []string
	}
	conclusion struct {
		Call  string
		Ended bool
	}
	lingerRequest struct {
		Survivors []proc.Identity
		// Dismiss ends a mount that was to stay, too.
		Dismiss bool
	}
	joinRequest struct {
		Args   []string
		Dir    string
		Policy *policy.Policy
	}
)

// The calls that the daemon answers.
const (
	callStatus  control.Method[none, Status]                 = "status"
	callStay    control.Method[none, none]                   = "stay"
	callLinger  control.Method[lingerRequest, none]          = "linger"
	callJoin    control.Method[joinRequest, journal.Session] = "join"
	callStarted control.Method[int, none]                    = "started"
	callWatch   control.Method[none, bool]                   = "watch"
	callLeave   control.Method[none, none]                   = "leave"

	callSteps     control.Method[pageRequest, []journal.Step]            = "steps"
	callChanges   control.Method[pageRequest, []journal.Change]          = "changes"
	callHistory   control.Method[journal.HistoryQuery, []journal.Change] = "history"
	callSearch    control.Method[journal.HistoryQuery, []journal.Change] = "search"
	callSimilar   control.Method[string, []string]                       = "similar"
	callKept      control.Method[journal.KeptQuery, []string]            = "kept"
	callFindAlike control.Method[[]disk.Stat, []survey.Found]            = "find alike"
	callReadable  control.Method[[]journal.Wanted, []bool]               = "readable"
	callSession   control.Method[string, journal.Session]                = "session"
	callSummarize control.Method[summarizeRequest, none]                 = "summarize"
	callUsage     control.Method[none, journal.Usage]                    = "usage"

	callCheckpoints      control.Method[none, []journal.Checkpoint] = "checkpoints"
	callSetCheckpoint    control.Method[string, journal.Checkpoint] = "set checkpoint"
	callDeleteCheckpoint control.Method[string, none]               = "delete checkpoint"

	callTryLock control.Method[none, bool]                     = "lock recovery"
	callUnlock  control.Method[none, none]                     = "unlock recovery"
	callBegin   control.Method[journal.Intent, journal.StepID] = "begin"
	callExpect  control.Method[[]journal.RestoreTarget, none]  = "expect"
	callFinish  control.Method[finishRequest, none]            = "finish"

	callGreet       control.Method[journal.SessionRequest, journal.Session] = "greet"
	callFired       control.Method[none, map[string]disk.Time]              = "fired"
	callForgetFired control.Method[string, none]                            = "forget fired"
	callRecord      control.Method[rulings.Ruling, uint64]                  = "record"
	callRuling      control.Method[uint64, rulings.Ruling]                  = "ruling"
	callRulings     control.Method[pageRequest, []rulings.Ruling]           = "rulings"
	callGrant       control.Method[uint64, none]                            = "grant"
	callTakeGrant   control.Method[string, uint64]                          = "take grant"
	callSurvey      control.Method[survey.Request, []survey.Entry]          = "survey"
	callHold        control.Method[journal.HoldRequest, journal.StepID]     = "hold"
	callSettle      control.Method[none, none]                              = "settle"
	callAnnounce    control.Method[announcement, none]                      = "announce"
	callAdmit       control.Method[admission, uint64]                       = "admit"
	callConclude    control.Method[conclusion, []journal.StepID]            = "conclude"
	callEndCalls    control.Method[journal.Ending, none]                    = "end-calls"

	callExpire control.Method[journal.ExpireRequest, journal.Reclaimed] = "expire"
	callPurge  control.Method[journal.PurgeRequest, journal.Reclaimed]  = "purge"
	callCheck  control.Method[bool, journal.CheckReport]                = "check"

	callProgress control.Method[none, journal.Progress] = "progress"
)
