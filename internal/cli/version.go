package cli

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"tutti/internal/daemon"
)

// release is a variable so that `make dist` can set it.
var release = "0.1.0"

// version adds the commit to the release's number, where the build knows it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return release + "+" + setting.Value[:min(len(setting.Value), 8)]
			}
		}
	}
	return release
}

func (a *app) versionCommand() *cobra.Command {
	var short bool
	var format string
	command := &cobra.Command{Use: "version", Short: "Print the version", Example: "  tutti version --short", Args: cobra.NoArgs}
	command.RunE = a.run(func(context.Context, []string) error {
		if standsIn(command) {
			return a.printComposeVersion(short, a.json || format == "json")
		}
		platform := runtime.GOOS + "/" + runtime.GOARCH
		switch {
		case a.json || format == "json":
			return printJSONLine(struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
				Compose  string `json:"compose"`
			}{version(), runtime.Version(), platform, daemon.ComposeVersion})
		case short:
			fmt.Println(version())
		default:
			fmt.Printf("tutti %s (%s, %s)\n", version(), runtime.Version(), platform)
		}
		return nil
	})
	command.Flags().BoolVar(&short, "short", false, "print only the number")
	command.Flags().VarP(choice(&format, "pretty", "json"), "format", "f", "pretty or json")
	return a.withJSON(command)
}

// printComposeVersion keeps to Compose's forms, which scripts take apart. Only a person is told who is answering.
func (a *app) printComposeVersion(short, asJSON bool) error {
	switch {
	case short:
		fmt.Println(daemon.ComposeVersion)
	case asJSON:
		return printJSONLine(map[string]string{"version": "v" + daemon.ComposeVersion})
	default:
		if fmt.Println(composeVersionLine); isTerminal(os.Stdout) && isTerminal(os.Stderr) {
			a.console.sayf("This is tutti %s, which matches that release.", version())
		}
	}
	return nil
}
