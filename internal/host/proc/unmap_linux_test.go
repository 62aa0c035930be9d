package proc

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestUnmapProgramLetsGoOfItsPages(t *testing.T) {
	resident := func() (kibibytes int) {
		status, _ := read(os.Getpid(), "status")
		_, rest, _ := strings.Cut(string(status), "RssFile:")
		if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
			t.Fatal(err)
		}
		return kibibytes
	}
	before := resident()
	UnmapProgram()
	if after := resident(); after >= before {
		t.Errorf("%d KiB of files were resident, and now %d are", before, after)
	}
}
