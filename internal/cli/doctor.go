package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/cli/doctor"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func (a *app) doctorCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use: "doctor", Short: "Check the engine, the cluster, the tools and the state", Args: cobra.NoArgs,
		Long: `Check the Docker engine, the cluster, the programs that tutti calls and its own state, and give a hint for
each finding. It changes nothing and starts no daemon. It exits with 1 if it finds a problem; something that is
absent, and that nothing needs, is none.`,
		Example: "  tutti doctor\n  tutti doctor --target kubernetes   a cluster must be there\n  tutti doctor --json",
		RunE: a.run(func(ctx context.Context, _ []string) error {
			if timeout <= 0 {
				return stack.Invalidf("--timeout cannot be %s; give a time such as 5s", timeout)
			}
			report := doctor.Checker{
				Env: os.Environ(), Version: version(), Timeout: timeout, DockerContext: a.globals.context, KubeContext: a.globals.kubeContext,
				WantsCluster: a.globals.target == string(stack.Kubernetes) || a.globals.kubeContext != "",
			}.Check(ctx)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if !a.json {
				printReport(a.console.out, report)
			} else if err := printJSON(report); err != nil {
				return err
			}
			if !report.OK {
				return exitCode(exitFailed)
			}
			return nil
		}),
	}
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Second, "how long each check may take")
	return a.withJSON(command)
}

func printReport(p palette, report doctor.Report) {
	marks := map[doctor.Level]span{doctor.OK: {green, "✓"}, doctor.Note: {dim, "-"}, doctor.Warning: {yellow, "!"}, doctor.Problem: {red, "✗"}}
	counts := map[doctor.Level]int{}
	var area doctor.Area
	for _, f := range report.Findings {
		if counts[f.Level]++; f.Area != area {
			area = f.Area
			fmt.Println(p.paint(bold, string(area)))
		}
		fmt.Printf("  %s %s: %s\n", p.paint(marks[f.Level].colour, marks[f.Level].text), f.Subject, text.Escape(f.Detail))
		if f.Hint != "" {
			fmt.Printf("    %s %s\n", p.paint(cyan, "Hint:"), text.Escape(f.Hint))
		}
	}
	fmt.Printf("%s, %s.\n", text.Count(counts[doctor.Problem], "problem"), text.Count(counts[doctor.Warning], "warning"))
}
