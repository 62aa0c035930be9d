package cli

import (
	"os"
	"path/filepath"
	"testing"

	"tutti/internal/stack"
)

// printed returns what a printer has written to standard output and to standard error.
func printed(t *testing.T, prepare func(*logPrinter), lines ...stack.LogLine) (out [2]string) {
	for i, stream := range []**os.File{&os.Stdout, &os.Stderr} {
		file, err := os.Create(filepath.Join(t.TempDir(), "stream"))
		if err != nil {
			t.Fatal(err)
		}
		defer func(own *os.File) {
			data, _ := os.ReadFile(file.Name())
			*stream, out[i] = own, string(data)
			file.Close()
		}(*stream)
		*stream = file
	}
	printer := (&app{console: &console{}}).newLogPrinter(logFormat{})
	printer.project = "shop"
	prepare(printer)
	if err := printer.print(lines); err != nil {
		t.Fatal(err)
	}
	printer.close()
	return out
}

func TestLogsHaveComposesPrefixesAndStreams(t *testing.T) {
	lines := []stack.LogLine{
		{Service: "api", Instance: "shop-api-1", Data: []byte("a long ")},
		{Service: "api", Instance: "shop-api-1", Data: []byte("line\n")},
		{Service: "api", Instance: "shop-api-1", Data: []byte("cut off"), Stderr: true},
		{Service: "db", Instance: "shop-db", Data: []byte("a container_name\n")},
		{Service: "api", Instance: "shop-api-1", Data: []byte("output is missing\n"), Note: true},
		{Service: "api", Instance: "shop-api-1", Data: []byte("exited with code 1\n"), Note: true, Status: true},
	}
	const first, stderr = "api-1  | a long line\n", "api-1  | cut off\n"
	const rest = "shop-db  | a container_name\napi-1    | [tutti] output is missing\napi-1 exited with code 1\n"
	if got := printed(t, func(*logPrinter) {}, lines...); got != [2]string{first + stderr + rest} {
		t.Errorf("logs prints %q", got)
	}
	attached := func(p *logPrinter) { p.expect(&stack.Stack{Project: stack.Project{Name: "shop"}}, nil) }
	if got := printed(t, attached, lines...); got != [2]string{first + rest, stderr} {
		t.Errorf("an attached up prints %q", got)
	}
}
