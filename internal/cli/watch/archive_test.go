package watch

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func TestPack(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "d/run", "text")
	write(t, dir, "large", strings.Repeat("x", largestBuffered+1))
	must(t, os.Chmod(dir+"/d/run", 0o750))
	must(t, os.Symlink("d/run", dir+"/link"))
	var copies []Copy
	for _, name := range []string{"d", "d/run", "gone", "large", "link"} {
		copies = append(copies, Copy{Source: dir + "/" + name, Target: "/volume/app/" + name, Base: "/volume"})
	}
	var packed bytes.Buffer
	must(t, Pack(&packed, copies, Owner{7, 8}, func(err error) { t.Error(err) }))

	var got []string
	for archive := tar.NewReader(&packed); ; {
		header, err := archive.Next()
		if err == io.EOF {
			break
		}
		must(t, err)
		got = append(got, fmt.Sprintf("%s %c %d %s", header.Name, header.Typeflag, header.Size, header.Linkname))
		if header.Name == "app/d/run" {
			same(t, header.Mode, 0o750)
			same(t, Owner{header.Uid, header.Gid}, Owner{7, 8})
		}
	}
	same(t, got, []string{"app/d 5 0 ", "app/d/run 0 4 ", fmt.Sprintf("app/large 0 %d ", largestBuffered+1), "app/link 2 0 d/run"})
}
