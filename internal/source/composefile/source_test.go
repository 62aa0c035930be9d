package composefile

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
)

func TestPipeIsReadOnce(t *testing.T) {
	enter(t, only(web+"    user: $WHO\n"))
	must(t, syscall.Mkfifo(".env", 0o600))
	written := make(chan error)
	go func() { written <- os.WriteFile(".env", []byte("WHO=me\n"), 0o600) }()
	_, err := Identify(Options{})
	must(t, err)
	must(t, <-written)
	equal(t, "user", mustStack(t).Services["web"].Compose.User, "me")
}

func TestCancelEndsAWaitForInput(t *testing.T) {
	enter(t, nil)
	stdin, writer := io.Pipe()
	defer func() { must(t, writer.Close()) }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Load(ctx, Options{Files: []string{"-"}, Stdin: stdin}, Selection{})
	equal(t, "cancelled", errors.Is(err, context.Canceled), true)
}
