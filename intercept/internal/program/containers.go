package program

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/shell"
)

// The programs here run a command in a container.

func init() {
	register("docker podman nerdctl", docker)
	register("docker-compose podman-compose", func(c *shell.Call) { docker(c.With(slices.Insert(slices.Clone(c.Args), 1, "compose"))) })
	register("kubectl oc", kubectl)
}

// toolImages have a program as their entry point.
var toolImages = map[string]string{"terraform": "terraform", "opentofu": "tofu", "aws-cli": "aws", "kubectl": "kubectl", "helm": "helm", "pulumi": "pulumi", "flyway": "flyway"}

// containerDir stands for the working folder of an image.
const containerDir = "/workdir"

func docker(c *shell.Call) {
	const (
		global = "-H -c -l -f -p --host --context --config --log-level --file --project-name --profile --env-file --project-directory"
		valued = `-e -u -w -v -p -h -l -m -a --env --env-file --user --workdir --volume --mount --publish --name --network --net --entrypoint --hostname ` +
			`--label --memory --cpus --platform --restart --add-host --cap-add --cap-drop --device --gpus --link --pid --ipc --pull --shm-size ` +
			`--security-opt --tmpfs --ulimit --volumes-from --index --dns --log-driver --log-opt --userns --runtime`
	)
	outer := options.Leading(c.Args[1:], global)
	composed := outer.Operand(0) == "compose"
	if composed || outer.Operand(0) == "container" {
		outer = options.Leading(outer.After(1), global)
	}
	line, site := options.Leading(outer.After(1), valued), effect.Container
	switch outer.Operand(0) {
	case "exec":
	case "run":
		if !composed && !line.Has("--volumes-from") {
			site = effect.Throwaway
		}
	default:
		opaque(c)
		return
	}
	binds := bindsOf(c, line)
	command := line.After(1)
	if entry := line.Value("--entrypoint"); entry != "" {
		command = append([]string{entry}, command...)
	} else if image, _, _ := strings.Cut(path.Base(line.Operand(0)), ":"); outer.Operand(0) == "run" && !composed && toolImages[image] != "" {
		command = append([]string{toolImages[image]}, command...)
	}
	dir := cmp.Or(line.Value("-w --workdir"), containerDir)
	c.Elsewhere(site, binds, func(inside *shell.Call) { inside.In(dir).Run(command) })
}

// bindsOf pairs the container's folders with this machine's. A named volume lies where Docker keeps them.
func bindsOf(c *shell.Call, line options.Line) (binds []shell.Bind) {
	bind := func(source, target string) {
		if !strings.ContainsAny(source, "/.") && !mark.In(source) {
			source = "/var/lib/docker/volumes/" + source
		}
		if strings.HasPrefix(target, "/") {
			binds = append(binds, shell.Bind{Inside: target, Outside: c.Target(source)})
		}
	}
	for _, volume := range line.Values("-v --volume") {
		if parts := strings.Split(volume, ":"); len(parts) == 2 || len(parts) == 3 && !strings.Contains(parts[2], "ro") {
			bind(parts[0], parts[1])
		}
	}
	for _, mount := range line.Values("--mount") {
		var source, target string
		for field := range strings.SplitSeq(mount, ",") {
			switch key, value, _ := strings.Cut(field, "="); key {
			case "source", "src":
				source = value
			case "target", "dst", "destination":
				target = value
			}
		}
		if source != "" && !strings.Contains(mount, "readonly") {
			bind(source, target)
		}
	}
	return binds
}

func kubectl(c *shell.Call) {
	if slices.Contains(c.Args, "get") && (slices.Contains(c.Args, "secret") || slices.Contains(c.Args, "secrets")) {
		c.Print(mark.Secret)
	}
	at := slices.Index(c.Args, "--")
	run := func(inside *shell.Call) { inside.In(containerDir).Run(c.Args[at+1:]) }
	switch own := c.Args[:max(at, 0)]; {
	case slices.Contains(own, "exec"):
		c.Elsewhere(effect.Container, nil, run)
	case slices.Contains(own, "run"):
		c.Elsewhere(effect.Throwaway, nil, run)
	default:
		opaque(c)
	}
}
