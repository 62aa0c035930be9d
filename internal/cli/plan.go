package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/plan"
	"tutti/internal/source/intent"
	"tutti/internal/text"
)

type planFlags struct{ exitCode, showValues bool }

func (a *app) planCommand() *cobra.Command {
	var want intent.UpOptions
	var flags planFlags
	command := &cobra.Command{
		Use:   "plan [SERVICE...]",
		Short: "Show what up would change",
		Long: `Show each step that up would take, with its reason, field by field, and what it means for
callers and data. It changes nothing, and pulls and builds nothing.`,
		Example:           "  tutti plan\n  tutti plan --exit-code   exit 3 if there is anything to do",
		Annotations:       map[string]string{annotationDryRun: ""},
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			wanted, err := a.want(ctx, want, services)
			if err != nil {
				return err
			}
			return a.showPlan(ctx, wanted, flags)
		}),
	}
	upFlags(command.Flags(), &want)
	command.Flags().BoolVar(&flags.exitCode, "exit-code", false, "exit 3 if there are steps")
	command.Flags().BoolVar(&flags.showValues, "show-values", false, "show the values of variables, commands and labels")
	return a.withJSON(command)
}

func (a *app) showPlan(ctx context.Context, wanted *intent.Wanted, flags planFlags) error {
	shown, err := wanted.Plan(ctx, flags.showValues)
	switch {
	case err != nil:
		return err
	case a.json:
		err = printJSON(shown.PlanResult)
	default:
		fmt.Print(a.console.aimed(describePlan(a.console.out, wanted, shown)))
	}
	if err == nil && flags.exitCode && !shown.Empty() {
		return exitCode(exitChanges)
	}
	return err
}

func actionMark(p palette, action plan.Action) string {
	switch action {
	case plan.Create, plan.Import:
		return p.paint(green, "+")
	case plan.Remove:
		return p.paint(red, "-")
	case plan.Update, plan.Replace, plan.Scale:
		return p.paint(yellow, "~")
	case plan.Keep:
		return p.paint(dim, "=")
	}
	return p.paint(cyan, ">")
}

func describeStep(p palette, step plan.Step) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s %s %s: %s\n", actionMark(p, step.Action), step.Action, p.paint(bold, step.Service), text.Escape(step.Reason))
	for _, change := range step.Changes {
		fmt.Fprintf(&out, "    %s: %s → %s\n", text.Escape(change.Field), text.Printable(cmp.Or(change.From, "(none)")), text.Printable(cmp.Or(change.To, "(none)")))
	}
	if len(step.Instances) > 0 {
		var names []string
		for _, instance := range step.Instances {
			names = append(names, instance.Name)
		}
		fmt.Fprintf(&out, "    instances: %s\n", text.Escape(strings.Join(names, ", ")))
	}
	if step.Downtime != "" {
		fmt.Fprintf(&out, "    %s %s\n", p.paint(yellow, "downtime:"), step.Downtime)
	}
	for _, note := range step.Data {
		fmt.Fprintf(&out, "    %s %s\n", p.paint(yellow, "data:"), text.Escape(note))
	}
	return out.String()
}

func describePlan(p palette, wanted *intent.Wanted, result intent.ShownPlan) string {
	var out strings.Builder
	if where := intent.Where(wanted.Ref); where != "" {
		fmt.Fprintf(&out, "%s %s\n", p.paint(cyan, "→"), text.Escape(where))
	}
	// What the services need comes before them, and what they leave behind after.
	var before, after []plan.Step
	for _, resource := range result.Resources {
		switch step := (plan.Step{Action: resource.Action, Service: resource.Kind + " " + text.Escape(resource.Name), Reason: resource.Reason}); step.Action {
		case plan.Remove, plan.Stop, plan.Keep:
			after = append(after, step)
		default:
			before = append(before, step)
		}
	}
	for _, step := range slices.Concat(before, result.Steps, after) {
		out.WriteString(describeStep(p, step))
	}
	var unchanged []string
	for _, step := range result.Unchanged {
		if step.Code == plan.Adopted {
			step.Service += " (adopted)"
		}
		unchanged = append(unchanged, step.Service)
	}
	if len(unchanged) > 0 {
		fmt.Fprintln(&out, p.paint(dim, "= left alone: "+strings.Join(unchanged, ", ")))
	}
	if len(result.Orphans) > 0 {
		fmt.Fprintf(&out, "%s orphans, which stay without --remove-orphans: %s\n", p.paint(yellow, "!"), text.List(result.Orphans))
	}
	for _, notice := range result.Notices {
		fmt.Fprintf(&out, "%s %s\n", p.paint(yellow, "!"), text.Escape(wanted.Project.Describe(notice)))
	}
	if result.Empty() {
		fmt.Fprintf(&out, "%s has nothing to do.\n", result.Stack)
	}
	return out.String()
}
