package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/intercept/agent"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// hookPatience is below the time that `install` has the agents wait, after which they would run the call.
const hookPatience = 45 * time.Second

func hookVerb() *cli.Command {
	return &cli.Command{
		Name: "hook", Usage: "answer an agent's hook; `guardfs install` registers it", ArgsUsage: "AGENT",
		Description: "AGENT is one of " + strings.Join(agent.Names, ", ") + ". The payload comes on standard input.\n\n" +
			"Example: guardfs hook claude < payload.json",
		Action: hook,
	}
}

func hook(c *cli.Context) error {
	name := c.Args().First()
	if name == rulings.ByShell {
		mounts.Watchdog.OnFrozen(func(err error) { os.Exit(frozenShell(c.Args().Get(1), err)) })
		return placed(3, hookShell)(c)
	}
	if !slices.Contains(agent.Names, name) {
		return usageError(c, fmt.Errorf("%s is not an agent that guardfs knows: choose from %s", text.Quote(name), strings.Join(agent.Names, ", ")))
	}
	reply := answerInTime(c, name)
	fmt.Fprint(c.App.Writer, reply.Stdout)
	fmt.Fprint(os.Stderr, reply.Stderr)
	if reply.Exit != 0 {
		return exit{code: reply.Exit}
	}
	return nil
}

// answerInTime always has an answer: an error, a panic and a hang are each a denial with a cause.
func answerInTime(c *cli.Context, name string) agent.Reply {
	payloads, replies := make(chan *agent.Payload, 1), make(chan agent.Reply, 1)
	payload, frozen := agent.Unread(name, c.Args().Get(1)), make(chan error)
	mounts.Watchdog.OnFrozen(func(err error) { frozen <- err })
	go func(payload *agent.Payload) {
		defer func() {
			if cause := recover(); cause != nil {
				replies <- failed(payload, policy.BlockInternalError, fmt.Errorf("%v", cause))
			}
		}()
		dir, _ := workspace.WorkingDir()
		dir = workspace.Absolute(dir, c.String("C"))
		if err := payload.Read(os.Stdin, dir, os.Getenv); err != nil {
			payload.Standing, payload.Dir = cmp.Or(payload.Standing, dir), cmp.Or(payload.Dir, dir)
			recordFault(c, payload, policy.BlockBadInput)
			replies <- failed(payload, policy.BlockBadInput, err)
			return
		}
		payloads <- payload
		reply, err := answer(c, payload)
		if err != nil {
			recordFault(c, payload, policy.BlockInternalError)
			reply = failed(payload, policy.BlockInternalError, err)
		}
		replies <- reply
	}(agent.Unread(name, c.Args().Get(1)))
	for deadline := time.After(hookPatience); ; {
		select {
		case payload = <-payloads:
		case reply := <-replies:
			return reply
		case err := <-frozen:
			return failed(payload, policy.BlockInternalError, err)
		case <-deadline:
			return failed(payload, policy.BlockInternalError, fmt.Errorf("it had no answer within %v", hookPatience))
		}
	}
}

// failed denies a call that is still to run. After it, there is only something to tell.
func failed(payload *agent.Payload, code policy.Code, cause error) agent.Reply {
	why := text.Printable(cause.Error())
	if payload.Event != agent.Before {
		return payload.Tell("guardfs has a fault: " + why + ". Tell the person; `guardfs status` shows whether the guard is sound.")
	}
	return payload.Deny(fmt.Sprintf("guardfs could not check this call, so it was not run (%s): %s.\n"+
		"Do not retry it in another form. Stop and tell the person; `guardfs status` shows whether the guard is sound.", code, why))
}

func answer(c *cli.Context, payload *agent.Payload) (agent.Reply, error) {
	if payload.Event == agent.Other || payload.IsCall() && payload.Tool == "" && payload.Ends == "" {
		return payload.Neutral(), nil
	}
	if payload.Event == agent.Before {
		rehearse(payload.Command)
	}
	defer mounts.Remember()()
	e, err := enforcerFor(c, payload)
	if err != nil {
		return agent.Reply{}, err
	}
	switch payload.Event {
	case agent.Start:
		e.restarts = !payload.Compacts
		text, err := e.tellOfRemount(e.introduce)
		return payload.Tell(text), err
	case agent.End:
		e.endCalls("")
		return agent.Reply{}, nil
	case agent.After:
		if payload.Ends != "" {
			defer e.endCalls(payload.Ends)
		}
		text, err := e.tellOfRemount(func() (string, error) { return e.conclude(!payload.Background) })
		return payload.Tell(text), err
	default:
	}
	r, err := e.enforce()
	switch {
	case err != nil || !r.Decision.Stops():
		return payload.Neutral(), err
	case e.mayRun(r):
		return payload.Ask(e.explain(r)), nil
	}
	return payload.Deny(e.explain(r)), nil
}

// recordFault puts a denial on record that no verdict lies behind. The store may be the fault, so it stands regardless.
func recordFault(c *cli.Context, payload *agent.Payload, code policy.Code) {
	if payload.Event != agent.Before {
		return
	}
	if e, err := enforcerFor(c, payload); err == nil {
		defer e.close()
		if e.open(e.settles); e.journal != nil {
			_, _ = e.environment() // for the session, if the policy can be had
			_, _ = e.journal.Record(rulings.Ruling{Call: e.call, Dir: e.request.Dir, Decision: policy.Block, Code: code, Reason: "guardfs could not check the call"})
		}
	}
}

// explain words a refusal for the model, or a question for the person.
func (e *enforcer) explain(r ruling) string {
	opening := "guardfs refused this call"
	if r.Decision == policy.Ask {
		opening = "guardfs cannot undo this call, so it needs the person's approval"
	}
	lines := []string{fmt.Sprintf("%s (%s): %s.", opening, r.Code, r.Reason)}
	for _, field := range [][2]string{{"Command", r.Part}, {"In", r.Script}, {"Target", r.Target}, {"Instead", r.Instead}} {
		if field[1] != "" {
			lines = append(lines, field[0]+": "+field[1])
		}
	}
	switch {
	case e.mayRun(r) || r.Code == policy.BlockGuardRestarted:
	case r.ID == 0:
		lines = append(lines, "Do not retry it in another form. If it is needed, ask the person to run it.")
	default:
		lines = append(lines, fmt.Sprintf("Do not retry it in another form. If it is needed, ask the person to run `guardfs allow %d` in a terminal of their own, in %s, "+
			"and then send the same call again.", r.ID, text.Quote(e.whereRecorded())))
	}
	return strings.Join(convert(lines, text.Printable), "\n")
}

// editLabel names the step of an edit tool.
func (e *enforcer) editLabel(tool string) string {
	const most = 8
	words := []string{tool}
	for _, edit := range e.request.Edits[:min(len(e.request.Edits), most)] {
		path := workspace.RealPath(workspace.Absolute(e.request.Dir, edit.Path))
		if relative, inside := e.inWorkspace(path); inside && e.workspace != "" {
			path = relative
		}
		words = append(words, text.Quote(path))
	}
	if len(e.request.Edits) > most {
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}
