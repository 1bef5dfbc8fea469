package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"guardfs/fusefs"
	"guardfs/intercept"
	"guardfs/intercept/gate"
	"guardfs/journal"
	"guardfs/policy"
)

// An enforcer acts on verdicts on the calls that start in one workspace: it classifies, keeps what no
// mount would, and puts the ruling on record.
type enforcer struct {
	*invocation
	call    journal.Call
	request intercept.Request
	// settles means that the workspace is the caller's own, so that a store may be made in it just for the records.
	settles bool
	// greets is set for an agent, whose conversation has a session. restarts freezes its policy anew.
	greets, restarts bool
	// canAsk means that an `ask` may go ahead without coming back, and person that the call was typed by one.
	canAsk, person bool
	// onlyAsks is set for a plain check, which keeps nothing, and is recorded only where there is a store already.
	onlyAsks bool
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

func (e *enforcer) open(own bool) {
	e.close()
	if e.onlyAsks && e.workspace == "" {
		e.fault = journal.ErrNoStore
		return
	}
	e.journal, e.elsewhere, e.fault = openRecords(e.workspace, own || e.onlyAsks, !e.onlyAsks)
}

func (e *enforcer) close() {
	if e.journal != nil {
		e.journal.Close() // what it could not sync, the next to open it recovers
		e.journal = nil
	}
}

// environment also places the call in its session.
func (e *enforcer) environment() (env intercept.Environment, err error) {
	env.Workspace = e.workspace
	current := func() (*policy.Policy, error) { return policy.Load(e.workspace) }
	if client, mounted := e.journal.(*fusefs.Client); mounted {
		current = func() (*policy.Policy, error) { return mountedPolicy(e.workspace, client) }
		// An agent's own tools work where it stands, wherever it starts its hooks.
		env.Mounted = e.beneath != e.workspace && (!e.greets || !client.HostBypasses() || fusefs.Asker() == "")
		env.DaemonPID, e.call.Session = client.Status.PID, client.Status.Session
	} else if e.journal == nil && e.fault != nil && fusefs.MountAbove(e.workspace) != "" {
		return intercept.Environment{}, e.fault
	}
	if e.greets && e.journal != nil {
		env.Policy, err = e.greet(sync.OnceValues(current))
	} else {
		env.Policy, err = current()
	}
	return env, err
}

// greet returns the policy that the conversation began with. Only a new one needs the current policy, which may fail to load.
func (e *enforcer) greet(current func() (*policy.Policy, error)) (*policy.Policy, error) {
	greeting := journal.Greeting{Agent: e.call.Agent, Conversation: e.call.Conversation}
	session, err := journal.Session{}, journal.ErrNotFound
	if !e.restarts && !e.elsewhere {
		session, err = e.journal.Greet(greeting)
	}
	if errors.Is(err, journal.ErrNotFound) {
		if greeting.Policy, err = current(); err != nil {
			return greeting.Policy, err
		}
		session, err = e.journal.Greet(greeting)
	}
	if err != nil {
		e.close()
		e.fault = err
		return current()
	}
	e.call.Session = session.ID
	frozen := policy.Default()
	return frozen, json.Unmarshal(session.Policy, frozen)
}

func (e *enforcer) assess() (*intercept.Assessment, intercept.Environment, error) {
	env, err := e.environment()
	if err != nil {
		return nil, env, err
	}
	if err := e.applyTask(env.Policy); err != nil {
		return nil, env, err
	}
	if e.person && e.call.Session == "" {
		env.Policy.Task = nil // it is for a job, not for the person who set it
	}
	if e.person {
		env.Policy.Rules.Disable = append(env.Policy.Rules.Disable, "guard.verbs", "guard.configuration")
	}
	checker, err := intercept.New(env)
	if err != nil {
		return nil, env, err
	}
	return checker.Assess(e.request), env, nil
}

// stakes are what a call puts at risk that no mount would keep.
type stakes struct {
	targets    []journal.Target
	unknowable error
}

func (s stakes) any() bool { return len(s.targets) > 0 || s.unknowable != nil }

func (e *enforcer) stakesOf(assessment *intercept.Assessment) (s stakes) {
	// A new file is not worth a store of its own.
	if !e.onlyAsks && (!e.elsewhere || assessment.Code != policy.AllowNoop) {
		s.targets, s.unknowable = assessment.Targets()
	}
	return s
}

// enforce decides on the call. If the decision does not stop it, it may run.
func (e *enforcer) enforce() (r ruling, err error) {
	defer e.close()
	// A person's harmless lines are not recorded, so most of them need no store.
	if !e.person || fusefs.MountAbove(e.workspace) != "" {
		e.open(e.settles)
	}
	assessment, env, err := e.assess()
	if err != nil {
		return r, err
	}
	r.Verdict, e.call.Command = assessment.Verdict, cmp.Or(e.call.Command, e.request.Command)
	at, gates := e.stakesOf(assessment), assessment.Gates()
	if e.person && e.journal == nil && !at.any() && len(gates) == 0 && !r.Decision.Stops() {
		return r, nil
	}
	if keeps := len(at.targets) > 0 && r.Decision != policy.Block; e.journal == nil && e.fault == nil || e.elsewhere && keeps {
		e.open(e.settles || keeps)
		if _, err := e.environment(); err != nil {
			return r, err
		}
		at = e.stakesOf(assessment) // a store that is new may be among them
	}

	record := e.newRecord()
	var overridden journal.Ruling
	if e.journal != nil && (r.Decision.Stops() || at.any() || len(gates) > 0) {
		if overridden, err = e.leave(record.Digest); err != nil {
			return r, err
		}
	}
	// A person's leave covers the objections up to the one that they saw, and no later one.
	waivesHold := overridden.Code == policy.CompensationFailed
	waivesGates := waivesHold || overridden.Code == policy.BlockGateFindings || overridden.Code == policy.BlockGateFailed
	unseen := r.Decision == policy.Ask && waivesGates && overridden.Overrides == 0
	if record.Overrides = overridden.ID; overridden.ID != 0 && !unseen {
		r.Verdict = intercept.Verdict{Decision: policy.Allow, Code: policy.AllowOverride, Reason: "the person let it pass once"}
		for i := range at.targets {
			at.targets[i].Sure = false
		}
	}
	if len(gates) > 0 && r.Decision != policy.Block && !waivesGates {
		e.without(func() { r.Verdict, record.Gates = passGates(r.Verdict, gates, e.whereRecorded(), gate.Run) })
	}
	if e.mayRun(r) && at.any() {
		if r.Step, err = e.hold(at, env.Policy); err != nil && !waivesHold {
			r.Verdict = unkept(assessment.Verdict, err)
		}
	}
	return e.record(r, record, assessment.Edited)
}

// without lets other commands have the store while something slow goes on.
func (e *enforcer) without(slow func()) {
	_, unmounted := e.journal.(*journal.Store)
	if unmounted {
		e.close()
		defer e.open(!e.elsewhere)
	}
	slow()
}

func (e *enforcer) newRecord() journal.Ruling {
	// A question must not use up the leave that was given for the deed.
	request := fmt.Sprintf("%t%q%+v", e.onlyAsks, e.request.Command, e.request.Edits)
	const most = 256
	edits := e.request.Edits[:min(len(e.request.Edits), most)]
	return journal.Ruling{
		Workspace: e.workspace, Question: e.onlyAsks, Dir: e.request.Dir, Digest: journal.DigestOf(e.request.Dir, request),
		Edits: convert(edits, func(edit intercept.Edit) string { return edit.Path[:min(len(edit.Path), 4096)] }),
	}
}

func (e *enforcer) mayRun(r ruling) bool {
	return !r.Decision.Stops() || r.Decision == policy.Ask && e.canAsk
}

// leave returns the refusal that the person has let this call pass by, if there is one.
func (e *enforcer) leave(digest string) (journal.Ruling, error) {
	id, err := e.approved, error(nil)
	if id == 0 {
		id, err = e.journal.TakeGrant(digest)
	}
	if id == 0 || err != nil {
		return journal.Ruling{}, err
	}
	return e.journal.Ruling(id)
}

func (e *enforcer) hold(at stakes, effective *policy.Policy) (journal.StepID, error) {
	if at.unknowable != nil {
		return 0, at.unknowable
	}
	if e.elsewhere && e.journal != nil {
		// Only now is it known that the call goes ahead. Its ruling stays beside the refusal that it overrides.
		own := *e
		own.journal, own.call.Session = nil, ""
		defer own.close()
		own.open(true)
		return own.hold(at, effective)
	}
	if e.journal == nil {
		return 0, e.fault
	}
	if e.call.Agent == journal.ByCheck {
		_ = e.journal.SettleHolds() // no hook comes after this caller's commands
	}
	step, err := e.journal.Hold(journal.HoldRequest{
		Call: e.call, Targets: at.targets, Policy: effective,
		Lingers: intercept.MayLinger(e.request.Command), Creates: len(e.request.Edits) > 0,
	})
	const often = 32
	if err == nil && step != 0 && step%often == 0 {
		e.tidy(effective)
	}
	return step, err
}

// tidy applies the retention limits where there is no daemon to do it. What fails waits for the next time.
func (e *enforcer) tidy(effective *policy.Policy) {
	if store, unmounted := e.journal.(*journal.Store); unmounted && effective != nil && store.SettleHolds() == nil {
		_, _ = store.Expire(journal.ExpireBy(effective.Retention))
	}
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
func (e *enforcer) record(r ruling, record journal.Ruling, edited []string) (_ ruling, err error) {
	record.Call, record.Decision, record.Code, record.Rule, record.Reason = e.call, r.Decision, r.Code, r.Rule, r.Reason
	record.Step = r.Step
	if r.Decision.Stops() && !e.person {
		record.Asker = fusefs.Asker()
	}
	harmless := r.Code == policy.AllowNoop && len(record.Gates) == 0
	client, mounted := e.journal.(*fusefs.Client)
	records, announces := e.journal != nil && (!e.person || !harmless), mounted && e.mayRun(r)
	switch err = e.fault; {
	case records && announces:
		r.ID, err = client.Admit(record, edited)
	case records:
		r.ID, err = e.journal.Record(record)
	case announces:
		err = client.Announce(e.call, edited, r.Step)
	}
	if records {
		e.call.Ruling = r.ID
	}
	if err != nil && e.mayRun(r) && !harmless && !e.onlyAsks {
		return r, fmt.Errorf("the decision cannot be recorded: %w", err)
	}
	if err != nil {
		r.ID = 0
	}
	return r, nil
}

// editLabel names the step of an edit tool.
func (e *enforcer) editLabel(tool string) string {
	const most = 8
	words := []string{tool}
	for _, edit := range e.request.Edits[:min(len(e.request.Edits), most)] {
		path := realPath((&invocation{dir: e.request.Dir}).absolute(edit.Path))
		if relative, inside := e.inWorkspace(path); inside && e.workspace != "" {
			path = relative
		}
		words = append(words, quote(path))
	}
	if len(e.request.Edits) > most {
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}
