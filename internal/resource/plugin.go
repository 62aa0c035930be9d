package resource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// FindPlugin looks for a program of Compose's protocol where Compose does: among the docker program's plugins,
// and then on the path.
func FindPlugin(kind string, env proc.Env, dir string) (string, bool) {
	if kind == "compose" {
		return "", false
	}
	configDir := cmp.Or(env.Get("DOCKER_CONFIG"), filepath.Join(env.Get("HOME"), ".docker"))
	var config struct{ CLIPluginsExtraDirs []string }
	data, _ := os.ReadFile(filepath.Join(configDir, "config.json"))
	_ = json.Unmarshal(data, &config) // one that cannot be read adds no folder
	folders := slices.Concat(config.CLIPluginsExtraDirs, []string{
		filepath.Join(configDir, "cli-plugins"),
		"/usr/local/lib/docker/cli-plugins", "/usr/local/libexec/docker/cli-plugins", "/usr/lib/docker/cli-plugins", "/usr/libexec/docker/cli-plugins",
	})
	for _, folder := range folders {
		if path, err := env.LookPath(filepath.Join(folder, "docker-"+kind), dir); err == nil {
			return path, true
		}
	}
	path, err := env.LookPath(kind, dir)
	return path, err == nil
}

// metadata is a plugin's optional account of its commands.
type metadata struct {
	Description    string
	Up, Down, Stop *commandMetadata
}

type commandMetadata struct{ Parameters []parameter }

type parameter struct {
	Name     string
	Required bool
}

// Plugin runs a program of Compose's provider protocol on this machine. What it leaves running is its own affair.
func (c Call) Plugin(ctx context.Context, env proc.Env) (Result, error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	program := c.Service.Provider.Command[0]
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, append([]string{"compose"}, args...)...)
		cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = env, &syscall.SysProcAttr{Setsid: true}, 200*time.Millisecond
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		if _, err := os.Stat(c.Project.Dir); err == nil {
			cmd.Dir = c.Project.Dir
		}
		supervisor.NewClient(c.StateDir).Prepare(cmd)
		return cmd
	}

	var described metadata
	if output, err := command("metadata").Output(); err != nil || json.Unmarshal(output, &described) != nil {
		described = metadata{}
	}
	if c.Action == Stop && described.Stop == nil {
		return Result{}, nil
	}
	args, err := c.pluginArguments(described)
	if err != nil {
		return Result{}, err
	}

	cmd, errOut := command(args...), &text.LineWriter{Each: c.Journal.Add, Limit: longestResult}
	messages, out := io.Pipe()
	cmd.Stdout, cmd.Stderr = out, errOut
	var result Result
	read := make(chan error, 1)
	go func() {
		var err error
		result, err = c.readMessages(messages)
		_, _ = io.Copy(io.Discard, messages) // it may finish what it is doing
		read <- err
	}()
	err = cmd.Run()
	errOut.Flush()
	_ = out.Close() // it cannot fail
	readErr, code := <-read, 0
	if cmd.ProcessState != nil && ctx.Err() == nil {
		code, err = proc.ExitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
	}
	if ctx.Err() != nil {
		readErr = nil
	}
	if err := cmp.Or(readErr, c.judgeExit(ctx, code, err)); err != nil || c.Action != Up {
		return Result{}, err
	}
	all := map[string]string{}
	maps.Copy(all, result.Raw)
	maps.Copy(all, result.Outputs)
	c.Journal.addResult(c.Service.Provider, all)
	return result, nil
}

// pluginArguments passes all options, unless the plugin has said which ones it takes.
func (c Call) pluginArguments(described metadata) ([]string, error) {
	parameters := stack.Value(map[Action]*commandMetadata{Up: described.Up, Down: described.Down, Stop: described.Stop}[c.Action]).Parameters
	silent := described.Description == "" && stack.Value(described.Up).Parameters == nil && stack.Value(described.Down).Parameters == nil
	options := stack.Value(c.Service.Compose.Provider).Options
	for _, p := range parameters {
		if _, given := options[p.Name]; p.Required && !given && !silent {
			return nil, c.failf("requires the option %s; set it under provider.options", p.Name)
		}
	}
	args := []string{"--project-name=" + c.Project.Name, string(c.Action)}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if !silent && !slices.ContainsFunc(parameters, func(p parameter) bool { return p.Name == name }) {
			continue
		}
		for _, value := range options[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	return append(args, c.Service.Name), nil
}

func (c Call) readMessages(stream io.Reader) (Result, error) {
	const mostOutput = 64 << 20
	result := Result{Outputs: map[string]string{}, Raw: map[string]string{}}
	for decoder := json.NewDecoder(io.LimitReader(stream, mostOutput)); ; {
		var m struct{ Type, Message string }
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return result, nil
		} else if err != nil {
			rest, _ := io.ReadAll(decoder.Buffered()) // it reads from memory
			c.Journal.Add(strings.TrimSpace(string(rest)))
			return result, c.failf("printed something that is not valid JSON: %v", err)
		}
		switch key, value, isVariable := strings.Cut(m.Message, "="); {
		case m.Type == "error":
			return result, c.failf("reported an error: %s", strings.TrimSpace(m.Message))
		case m.Type == "info":
			for line := range strings.Lines(m.Message) {
				c.Journal.Add(line)
			}
		case m.Type == "debug":
		case m.Type != "setenv" && m.Type != "rawsetenv":
			return result, c.failf("sent a message of the unknown type %q", m.Type)
		case !isVariable || key == "" && m.Type == "rawsetenv":
			return result, c.failf("sent a %s message that is not KEY=VALUE", m.Type)
		case strings.ContainsRune(m.Message, 0):
			return result, c.failf("sent a %s message for %s that holds a NUL, which no variable can", m.Type, key)
		case m.Type == "setenv":
			c.Journal.learn(key, value)
			result.Outputs[key] = value
		default:
			c.Journal.learn(key, value)
			result.Raw[key] = value
		}
	}
}
