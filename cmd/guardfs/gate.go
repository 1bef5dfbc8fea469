package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"guardfs/fusefs"
	"guardfs/intercept"
	"guardfs/journal"
	"guardfs/policy"
)

// A gate enforces verdicts on the calls that start in one workspace: it classifies, keeps what no
// mount would, and puts the ruling on record.
type gate struct {
	*invocation
	call    journal.Call
	request intercept.Request
	// settles means that the workspace is the caller's own, so that a store may be made in it just for the records.
	settles bool
	// greets is set for an agent, whose conversation has a session. restarts freezes its policy anew.
	greets, restarts bool
	// canAsk means that an `ask` may go ahead without coming back, and person that the call was typed by one.
	canAsk, person bool
	// approved is the ruling that the person has just said yes to.
	approved uint64

	journal journal.Journal
	// elsewhere means that the journal is not the workspace's own.
	elsewhere bool
	// fault is why there is no journal.
	fault error
}

// A ruling is a verdict that is on record, unless its ID is 0.
type ruling struct {
	intercept.Verdict
	ID uint64 `json:"id,omitempty"`
	// Step holds the copies that were made for it.
	Step journal.StepID `json:"step,omitempty"`
}

// openRecords opens the journal that has the workspace's rulings. A folder that is nobody's project gets
// no store for those alone, since it would then be the workspace of all below it.
func openRecords(workspace string, own, create bool) (j journal.Journal, elsewhere bool, err error) {
	if workspace != "" {
		if j, err = fusefs.Open(workspace, journal.Options{Create: own && create}, notify); !errors.Is(err, journal.ErrNoStore) || own {
			return j, false, err
		}
	}
	folder := policy.StateFolder()
	if folder == "" {
		return nil, true, errors.New("there is no home folder to keep records in; set HOME")
	}
	if err = nil; create {
		err = os.MkdirAll(folder, 0o700)
	} else if statError(folder) != nil {
		err = journal.ErrNoStore
	}
	if err == nil {
		j, err = fusefs.Open(folder, journal.Options{Create: create}, notify)
	}
	return j, true, err
}

func (g *gate) open(own bool) {
	g.close()
	g.journal, g.elsewhere, g.fault = openRecords(g.workspace, own, true)
}

func (g *gate) close() {
	if g.journal != nil {
		g.journal.Close() // what it could not sync, the next to open it recovers
		g.journal = nil
	}
}

// environment also places the call in its session.
func (g *gate) environment() (env intercept.Environment, err error) {
	client, mounted := g.journal.(*fusefs.Client)
	if mounted {
		env, err = mountedEnvironment(g.workspace, client)
		env.Mounted = g.beneath != g.workspace && !client.HostBypasses()
	} else if g.journal == nil && g.person {
		env, err = environmentOf(g.workspace)
	} else {
		env.Workspace = g.workspace
		env.Policy, err = policy.Load(g.workspace)
	}
	if g.greets && g.journal != nil {
		return g.greet(env, err)
	}
	return env, err
}

// greet replaces the current policy, which may have failed to load, with the one that the conversation began with.
func (g *gate) greet(env intercept.Environment, loadErr error) (intercept.Environment, error) {
	greeting := journal.Greeting{Agent: g.call.Agent, Conversation: g.call.Conversation}
	session, err := journal.Session{}, journal.ErrNotFound
	if !g.restarts && !g.elsewhere {
		session, err = g.journal.Greet(greeting)
	}
	if errors.Is(err, journal.ErrNotFound) {
		if loadErr != nil {
			return env, loadErr
		}
		greeting.Policy = env.Policy
		session, err = g.journal.Greet(greeting)
	}
	if err != nil {
		g.close()
		g.fault = err
		return env, loadErr
	}
	g.call.Session, env.Policy = session.ID, &policy.Policy{}
	return env, json.Unmarshal(session.Policy, env.Policy)
}

func (g *gate) assess() (*intercept.Assessment, intercept.Environment, error) {
	env, err := g.environment()
	if err != nil {
		return nil, env, err
	}
	if g.person {
		env.Policy.Rules.Disable = append(env.Policy.Rules.Disable, "guard.verbs", "guard.configuration")
	}
	checker, err := intercept.New(env)
	if err != nil {
		return nil, env, err
	}
	return checker.Assess(g.request), env, nil
}

// enforce decides on the call. If the decision does not stop it, it may run.
func (g *gate) enforce() (r ruling, err error) {
	defer g.close()
	// A person's harmless lines are not recorded, so most of them need no store.
	if !g.person || fusefs.MountAbove(g.workspace) != "" {
		g.open(g.settles)
	}
	assessment, env, err := g.assess()
	if err != nil {
		return r, err
	}
	targets, unknowable := assessment.Targets()
	keeps := len(targets) > 0 && assessment.Decision != policy.Block
	if g.person && g.journal == nil && len(targets) == 0 && unknowable == nil && !assessment.Decision.Stops() {
		return ruling{Verdict: assessment.Verdict}, nil
	}
	if g.journal == nil && g.fault == nil || g.elsewhere && keeps {
		if g.open(g.settles || keeps); g.journal != nil {
			if _, err := g.environment(); err != nil {
				return r, err
			}
			targets, unknowable = assessment.Targets() // a store that is new may be among them
		}
	}
	r.Verdict = assessment.Verdict
	g.call.Command = cmp.Or(g.call.Command, g.request.Command)
	record := journal.Ruling{Dir: g.request.Dir, Digest: journal.DigestOf(g.request.Dir, fmt.Sprintf("%q%+v", g.request.Command, g.request.Edits))}
	var overridden journal.Ruling
	if g.journal != nil && (r.Decision.Stops() || len(targets) > 0 || unknowable != nil) {
		if overridden, err = g.leave(record.Digest); err != nil {
			return r, err
		}
	}
	if record.Overrides = overridden.ID; overridden.ID != 0 {
		r.Verdict = intercept.Verdict{Decision: policy.Allow, Code: policy.AllowOverride, Reason: "the person let it pass once"}
		for i := range targets {
			targets[i].Sure = false
		}
	}
	if g.mayRun(r) && (len(targets) > 0 || unknowable != nil) {
		if r.Step, err = g.hold(targets, unknowable, env.Policy); err != nil && overridden.Code != policy.CompensationFailed {
			r.Verdict = unkept(assessment.Verdict, err)
		}
	}
	return g.record(r, record, assessment.Edited)
}

func (g *gate) mayRun(r ruling) bool {
	return !r.Decision.Stops() || r.Decision == policy.Ask && g.canAsk
}

// leave returns the refusal that the person has let this call pass by, if there is one.
func (g *gate) leave(digest string) (journal.Ruling, error) {
	id, err := g.approved, error(nil)
	if id == 0 {
		id, err = g.journal.TakeGrant(digest)
	}
	if id == 0 || err != nil {
		return journal.Ruling{}, err
	}
	return g.journal.Ruling(id)
}

func (g *gate) hold(targets []journal.Target, unknowable error, effective *policy.Policy) (journal.StepID, error) {
	if unknowable != nil {
		return 0, unknowable
	}
	if g.elsewhere && g.journal != nil {
		// Only now is it known that the call goes ahead. Its ruling stays beside the refusal that it overrides.
		own := *g
		own.journal, own.call.Session = nil, ""
		defer own.close()
		own.open(true)
		return own.hold(targets, nil, effective)
	}
	if g.journal == nil {
		return 0, g.fault
	}
	return g.journal.Hold(journal.HoldRequest{Call: g.call, Targets: targets, Policy: effective, Lingers: intercept.MayLinger(g.request.Command)})
}

func unkept(v intercept.Verdict, cause error) intercept.Verdict {
	if errors.Is(cause, journal.ErrProtected) {
		return intercept.Verdict{
			Decision: policy.Block, Code: policy.BlockProtectedPath, Part: v.Part, Reason: "it would destroy " + cause.Error(),
			Instead: "Leave that path out. `guardfs policy` lists what is protected.",
		}
	}
	return intercept.Verdict{
		Decision: policy.Block, Code: policy.CompensationFailed, Part: v.Part, Target: v.Target,
		Reason:  "there is no mount, and what it destroys could not be kept first: " + cause.Error(),
		Instead: "Name fewer paths, delete with `guardfs rm PATH`, which needs no copy, or work under `guardfs run`.",
	}
}

// record puts a ruling on record. Without that, only a call that destroys nothing goes ahead.
func (g *gate) record(r ruling, record journal.Ruling, edited []string) (_ ruling, err error) {
	record.Call, record.Decision, record.Code, record.Rule, record.Reason = g.call, r.Decision, r.Code, r.Rule, r.Reason
	if r.Decision.Stops() && !g.person {
		record.Asker = fusefs.Asker()
	}
	if err = g.fault; g.journal != nil && (!g.person || r.Code != policy.AllowNoop) {
		r.ID, err = g.journal.Record(record)
	}
	if client, mounted := g.journal.(*fusefs.Client); mounted && g.mayRun(r) && g.call.Agent != "" && err == nil {
		err = client.Announce(g.call, edited)
	}
	if err != nil && g.mayRun(r) && r.Code != policy.AllowNoop {
		return r, fmt.Errorf("the decision cannot be recorded: %w", err)
	}
	if err != nil {
		r.ID = 0
	}
	return r, nil
}

// editLabel names the step of an edit tool.
func (g *gate) editLabel(tool string) string {
	const most = 8
	words := []string{tool}
	for _, edit := range g.request.Edits[:min(len(g.request.Edits), most)] {
		path := realPath((&invocation{dir: g.request.Dir}).absolute(edit.Path))
		if relative, inside := g.inWorkspace(path); inside && g.workspace != "" {
			path = relative
		}
		words = append(words, quote(path))
	}
	if len(g.request.Edits) > most {
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}
