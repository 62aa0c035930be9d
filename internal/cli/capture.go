package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/distribution/reference"
	"github.com/spf13/cobra"

	"tutti/internal/daemon"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// capture calls do with the container that `commit` or `export` means: a replica, or with none a one-off.
func (a *app) capture(ctx context.Context, at intent.Place, service string, index int, do func(target.Capturer, stack.Instance) error) error {
	status, instances, err := a.fileHolders(ctx, at, service, index, true)
	if err != nil {
		return err
	}
	instance := instances[0].Instance
	if instance.Kind == stack.Process {
		return stack.Invalidf("%s is a host process, which has no file system of its own", service)
	}
	sessions, err := daemon.OpenSessions(a.caller.Home, at.Ref, status, instance.Kind)
	if err != nil {
		return err
	}
	defer sessions.Close()
	capturer, ok := sessions.(target.Capturer)
	if !ok {
		return stack.Invalidf("only an engine such as Docker can save a container whole; `tutti cp %s:PATH .` copies files out of it", service)
	}
	return do(capturer, instance)
}

func (a *app) commitCommand() *cobra.Command {
	var commit target.CommitOptions
	var index int
	command := &cobra.Command{
		Use:     "commit SERVICE [REPOSITORY[:TAG]]",
		Short:   "Make an image of a container",
		Long:    "Make an image of a container's file system, without its volumes, and print the image's id.",
		Example: "  tutti commit api api:debug\n  tutti commit --index 2 -c 'ENV DEBUG=1' -m 'after the crash' worker",
		Args:    cobra.RangeArgs(1, 2), ValidArgsFunction: a.completeFirstService,
		Annotations: map[string]string{annotationDryRun: ""},
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, args []string) error {
			if len(args) > 1 {
				if _, err := reference.ParseNormalizedNamed(args[1]); err != nil {
					return stack.Invalidf("%q cannot name an image: %v", args[1], err)
				}
				commit.Reference = args[1]
			}
			return a.capture(ctx, at, args[0], index, func(capturer target.Capturer, instance stack.Instance) error {
				if a.globals.dryRun {
					return a.console.print(fmt.Sprintf("%s would be committed as %s\n", instance.Name, cmp.Or(commit.Reference, "an image with no name")))
				}
				id, err := capturer.Commit(ctx, instance, commit)
				if err != nil {
					return fmt.Errorf("cannot commit %s: %w", instance.Name, err)
				}
				return a.console.print(id + "\n")
			})
		}),
	}
	flags := command.Flags()
	flags.StringVarP(&commit.Author, "author", "a", "", "the image's author")
	flags.StringVarP(&commit.Message, "message", "m", "", "the image's comment")
	flags.StringArrayVarP(&commit.Changes, "change", "c", nil, "a Dockerfile instruction to apply to the image")
	flags.BoolVarP(&commit.Pause, "pause", "p", true, "pause the container meanwhile")
	flags.BoolVar(&commit.WithSecrets, "with-secrets", false, "go ahead even if the image will hold secrets that were copied into the container")
	indexFlag(flags, &index)
	return command
}

func (a *app) exportCommand() *cobra.Command {
	var output string
	var index int
	command := &cobra.Command{
		Use:     "export SERVICE",
		Short:   "Write a container's file system as a tar archive",
		Long:    "Write a container's file system, without its volumes and secrets, as a tar archive.",
		Example: "  tutti export -o api.tar api\n  tutti export --index 2 worker | tar -t",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeFirstService,
		Annotations: map[string]string{annotationDryRun: ""},
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, args []string) error {
			if output == "" && isTerminal(os.Stdout) && !a.globals.dryRun {
				return stack.Invalidf("an archive cannot go to a terminal; name a file with -o, or redirect the output")
			}
			return a.capture(ctx, at, args[0], index, func(capturer target.Capturer, instance stack.Instance) (err error) {
				export := func(to *os.File) error { return capturer.Export(ctx, instance, to) }
				switch {
				case a.globals.dryRun:
					return a.console.print(fmt.Sprintf("%s would be exported to %s\n", instance.Name, cmp.Or(output, "standard output")))
				case output == "":
					err = export(os.Stdout)
				default:
					err = writeWhole(output, export)
				}
				if err != nil {
					return fmt.Errorf("cannot export %s: %w", instance.Name, err)
				}
				return nil
			})
		}),
	}
	command.Flags().StringVarP(&output, "output", "o", "", "write to this file, and not to standard output")
	indexFlag(command.Flags(), &index)
	return command
}

// writeWhole leaves a file as it was unless write succeeds. A device or a pipe, which has no earlier content, is written to as it is.
func writeWhole(path string, write func(*os.File) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(write(device), device.Close())
	}
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return fmt.Errorf("no file can be made in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	if err = cmp.Or(write(draft), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name()) // the first error says why
	}
	return err
}
