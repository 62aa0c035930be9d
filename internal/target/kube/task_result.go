package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/session"
	"tutti/internal/text"
)

// A provider's result holds credentials, and log collectors keep all that a pod prints. So a shell in the pod logs a
// mark in place of that line, and hands the line to an exec through a named pipe.

const (
	resultFolder = "/.tutti-result"
	resultPipe   = resultFolder + "/pipe"
	resultMark   = "(tutti takes the result from here)"
	// noTools is how the script says that it has not begun.
	noTools = "tutti: no mkfifo or cat"
)

// divertScript ends with the provider, and not with a child that still holds the output open. After a result it waits
// for releaseScript, since the container's end would kill the exec that is still reading.
var divertScript = `command -v cat >/dev/null && mkfifo -m 600 ` + resultPipe + ` 2>/dev/null || { printf '` + noTools + `' >/dev/termination-log; exit 127; }
end="tutti.exit.$$:"
{ "$@"; echo "$end$?"; } 2>&1 | while IFS= read -r line; do
  code=
  case $line in *"$end"*) code=${line##*"$end"}; line=${line%"$end"*}; [ -n "$line" ] || exit "$code" ;; esac
  case $line in
    ` + strings.Join(resource.ResultPrefixes, "*|") + `*) echo '` + resultMark + `'; printf '%s\n' "$line" >` + resultPipe + `; true <` + resultPipe + ` ;;
    *) printf '%s\n' "$line" ;;
  esac
  [ -z "$code" ] || exit "$code"
done`

const releaseScript = "true >" + resultPipe

var errNoShell = errors.New("its image lacks /bin/sh, mkfifo or cat")

// divertResult has the script run a provider's program, for which it may have to read the image.
func (t *Target) divertResult(ctx context.Context, template *corev1.PodTemplateSpec, service *stack.Service) error {
	container := mainContainer(template, service.Name)
	if container == nil {
		return errors.New("a patch has renamed its container")
	}
	program := slices.Concat(container.Command, container.Args)
	if len(container.Command) == 0 {
		var pullSecrets []string
		for _, reference := range template.Spec.ImagePullSecrets {
			pullSecrets = append(pullSecrets, reference.Name)
		}
		image, err := t.readImage(ctx, container.Image, service, pullSecrets)
		if err != nil {
			return fmt.Errorf("tutti cannot read what its image runs, and the service sets no `entrypoint`: %s", text.OneLine(err.Error()))
		}
		own := image.Entrypoint
		if len(container.Args) == 0 {
			own = slices.Concat(own, image.Cmd)
		}
		for _, word := range slices.Backward(own) {
			program = slices.Insert(program, 0, escapeForKubelet(word))
		}
	}
	container.Command, container.Args = []string{"/bin/sh", "-c", escapeForKubelet(divertScript), "provider"}, program
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "tutti-result", MountPath: resultFolder})
	template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: "tutti-result", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	return nil
}

// lacksShell reports whether a pod has ended before the script could start the provider.
func lacksShell(pod *corev1.Pod, service string, end *corev1.ContainerStateTerminated) bool {
	container := stack.Value(mainContainer(&corev1.PodTemplateSpec{Spec: pod.Spec}, service))
	return slices.Contains(container.Command, escapeForKubelet(divertScript)) && (end.Message == noTools || stack.NamesMissingProgram(end.Message))
}

// pass hands on a line of the log, or the result that it stands for.
func (r *taskRun) pass(ctx context.Context, line []byte) error {
	if string(bytes.TrimSpace(line)) != resultMark {
		r.sawResult = r.sawResult || slices.ContainsFunc(resource.ResultPrefixes, func(prefix string) bool { return bytes.HasPrefix(line, []byte(prefix)) })
		_, err := r.out.Write(line)
		return err
	}
	if err := r.exec(ctx, r.out, "cat", resultPipe); err != nil {
		return fmt.Errorf("its result cannot be taken from its pod: %s", stack.Reason(err))
	}
	if err := r.exec(ctx, nil, "/bin/sh", "-c", releaseScript); err != nil {
		if _, over := r.ended(ctx, r.pod.Name, 10*time.Second); !over { // else its end has killed this exec
			return fmt.Errorf("its pod cannot be told to go on: %s", stack.Reason(err))
		}
	}
	return nil
}

func (r *taskRun) exec(ctx context.Context, out io.Writer, args ...string) error {
	var complaint strings.Builder
	code, err := session.Exec(ctx, r.client, stack.Instance{Name: r.pod.Name, Service: r.service}, target.Command{Args: args}, target.Streams{Out: out, Err: &complaint})
	if err == nil && code != 0 {
		return fmt.Errorf("%s exited with code %d: %s", args[0], code, text.OneLine(complaint.String()))
	}
	return err
}
