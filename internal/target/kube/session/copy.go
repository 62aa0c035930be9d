package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/moby/go-archive"
	"github.com/moby/go-archive/compression"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/tarball"
	"tutti/internal/text"
)

// Copy moves files by the rules of `docker cp`, through the container's own `sh` and `tar`.
func Copy(ctx context.Context, client *cluster.Client, instance stack.Instance, transfer target.Transfer) error {
	if instance.Phase != stack.PhaseRunning {
		return fmt.Errorf("%s is not running, and a cluster reaches only the files of a container that is; `tutti why %s` says why", instance.Name, instance.Service)
	}
	c, err := find(ctx, client, instance)
	if err != nil {
		return err
	}
	transfer.Remote = archive.PreserveTrailingDotOrSeparator(path.Join("/", transfer.Remote), transfer.Remote)
	if transfer.ToInstance {
		err = c.copyIn(ctx, transfer)
	} else {
		err = c.copyOut(ctx, transfer)
	}
	if isMissing(err) {
		return fmt.Errorf("%w, and a cluster copies files only through a container's own sh and tar; add them to the image", err)
	}
	return err
}

// output runs a command that must succeed, and blames a program for its failure.
func (c container) output(ctx context.Context, program string, in io.Reader, out io.Writer, args ...string) error {
	const notFoundByShell = 127
	complaint := text.NewTranscript(nil)
	code, err := c.exec(ctx, target.Streams{In: in, Out: out, Err: complaint}, args...)
	if code == notFoundByShell {
		err = &MissingError{c.pod, program}
	} else if err == nil && code != 0 {
		err = fmt.Errorf("%s exited with code %d in %s: %s", program, code, c.pod, text.OneLine(strings.Join(complaint.Lines(), "; ")))
	}
	return err
}

// statScript prints a letter for the kind of a path, and the path. With a second argument it follows a link.
const statScript = `p=$1; if [ -n "$2" ] && [ -L "$p" ]; then p=$(readlink -f "$p") || p=$1; fi
if [ -L "$p" ]; then kind=f; elif [ -d "$p" ]; then kind=d; elif [ -e "$p" ]; then kind=f; elif [ -d "${p%/*}/" ]; then kind=n; else kind=x; fi
printf %s "$kind$p"`

// stat fails for a path whose folder is missing too.
func (c container) stat(ctx context.Context, remote string, follow bool) (archive.CopyInfo, error) {
	args := []string{"sh", "-c", statScript, "sh", path.Clean(remote)}
	if follow || assertsFolder(remote) {
		args = append(args, "follow")
	}
	var out strings.Builder
	if err := c.output(ctx, "sh", nil, &out, args...); err != nil {
		return archive.CopyInfo{}, err
	}
	answer := out.String()
	switch {
	case len(answer) < 2:
		return archive.CopyInfo{}, fmt.Errorf("%s did not say what %s is", c.pod, remote)
	case answer[0] == 'x':
		return archive.CopyInfo{}, fmt.Errorf("%s has no folder %s", c.pod, text.Escape(path.Dir(answer[1:])))
	case answer[0] == 'f' && assertsFolder(remote):
		return archive.CopyInfo{}, fmt.Errorf("%s in %s is no folder", path.Clean(remote), c.pod)
	}
	return archive.CopyInfo{Path: answer[1:], Exists: answer[0] != 'n', IsDir: answer[0] == 'd'}, nil
}

func assertsFolder(name string) bool { return strings.HasSuffix(name, "/") || path.Base(name) == "." }

func (c container) copyIn(ctx context.Context, transfer target.Transfer) error {
	destination, err := c.stat(ctx, transfer.Remote, true)
	if err != nil {
		return err
	}
	if assertsFolder(transfer.Remote) {
		destination.Path += "/"
	}
	return tarball.Send(transfer, destination, func(dir string, content io.Reader) error {
		if transfer.Local != "-" {
			return c.unpack(ctx, dir, content)
		}
		plain, err := compression.DecompressStream(content)
		if err != nil {
			return err
		}
		defer plain.Close()
		return c.unpack(ctx, dir, plain)
	})
}

// unpackScript reads to the end whatever tar does, since a node never reports the exit of a command that has left
// much of its input unread.
const unpackScript = `tar -x -o -p -f - -C "$1"; code=$?; cat >/dev/null 2>&1; exit $code`

// unpack gives the files to the container's user, who may have no right to give them away.
func (c container) unpack(ctx context.Context, dir string, content io.Reader) error {
	rewritten := rewrite(content, withoutRoot)
	defer rewritten.Close()
	err := c.output(ctx, "tar", rewritten, nil, "sh", "-c", unpackScript, "sh", dir)
	if err != nil && strings.Contains(err.Error(), "Permission denied") {
		return fmt.Errorf("%w; on a cluster the container's own user writes the files, so let the image give it the folder", err)
	}
	return err
}

func (c container) copyOut(ctx context.Context, transfer target.Transfer) error {
	source, err := c.stat(ctx, transfer.Remote, transfer.FollowLink)
	if err != nil {
		return err
	} else if !source.Exists {
		return fmt.Errorf("%s has no file or folder %s", c.pod, transfer.Remote)
	}
	dir, packedAs, name := path.Dir(source.Path), path.Base(source.Path), path.Base(transfer.Remote)
	if source.IsDir {
		dir, packedAs = source.Path, "."
	}
	if name == "/" {
		name = "."
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	packed, writer := io.Pipe()
	defer packed.Close()
	ended := make(chan error, 1)
	go func() {
		err := c.output(ctx, "tar", nil, writer, "tar", "-c", "-f", "-", "-C", dir, "./"+packedAs)
		ended <- err
		writer.CloseWithError(err)
	}()
	tree := &tree{root: packedAs, name: name, isDir: source.IsDir, seen: map[string]byte{}}
	content := rewrite(packed, tree.admit)
	defer content.Close()
	if transfer.Local == "-" {
		_, err = io.Copy(transfer.Out, content)
	} else {
		err = archive.CopyTo(content, archive.CopyInfo{Path: name, Exists: true, IsDir: source.IsDir}, transfer.Local)
	}
	if errors.Is(err, archive.ErrDirNotExists) || errors.Is(err, archive.ErrCannotCopyDir) {
		return fmt.Errorf("%s: %w", transfer.Local, err)
	} else if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, packed) // tar pads its archive, and only then says how it fared
	return cmp.Or(<-ended, err)
}
