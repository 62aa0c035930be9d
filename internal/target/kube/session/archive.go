package session

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// rewrite passes on the entries of a tar archive that edit keeps, as it leaves them.
func rewrite(content io.Reader, edit func(*tar.Header) (keep bool, err error)) io.ReadCloser {
	reader, writer := io.Pipe()
	copyEntries := func(in *tar.Reader, out *tar.Writer) error {
		for {
			header, err := in.Next()
			if errors.Is(err, io.EOF) {
				return out.Close()
			} else if err != nil {
				return err
			}
			if keep, err := edit(header); err != nil {
				return err
			} else if !keep {
				continue
			}
			header.Format = tar.FormatPAX
			if err := out.WriteHeader(header); err != nil {
				return err
			}
			if _, err := io.Copy(out, in); err != nil {
				return err
			}
		}
	}
	go func() { writer.CloseWithError(copyEntries(tar.NewReader(content), tar.NewWriter(writer))) }()
	return reader
}

// withoutRoot leaves the destination's own mode and time alone, as Docker does.
func withoutRoot(header *tar.Header) (bool, error) { return path.Clean(header.Name) != ".", nil }

// tree holds an archive from a pod, whose tar may be anyone's program, to the one file or folder that was asked for.
type tree struct {
	// root is its name in the archive, and name the one that it gets.
	root, name string
	isDir      bool
	// seen has the type of each entry so far.
	seen map[string]byte
}

// admit takes an entry only into a folder that the archive itself has made, so that none is written through a link.
func (t *tree) admit(header *tar.Header) (keep bool, err error) {
	name, link := path.Clean(header.Name), path.Clean(header.Linkname)
	_, repeated := t.seen[name]
	fits := fs.ValidPath(name) && t.seen[path.Dir(name)] == tar.TypeDir
	if name == t.root {
		fits = t.isDir == (header.Typeflag == tar.TypeDir)
	}
	if linked := t.seen[link]; header.Typeflag == tar.TypeLink {
		fits, header.Linkname = fits && (linked == tar.TypeReg || linked == tar.TypeSymlink), t.renamed(link)
	}
	if !fits || repeated {
		return false, fmt.Errorf("the pod sent %q, which is no part of what was asked for; its tar is not to be trusted", header.Name)
	}
	t.seen[name] = header.Typeflag
	header.Name, header.Mode = t.renamed(name), header.Mode&int64(fs.ModePerm)
	header.PAXRecords, header.Xattrs = nil, nil //nolint:staticcheck // the reader still fills it in, and the writer reads it
	switch header.Typeflag {
	case tar.TypeDir:
		header.Name += "/"
	case tar.TypeReg, tar.TypeSymlink, tar.TypeLink:
	default: // a device or a pipe
		return false, nil
	}
	return true, nil
}

func (t *tree) renamed(name string) string {
	if name == t.root {
		return t.name
	}
	return t.name + "/" + strings.TrimPrefix(name, t.root+"/")
}
