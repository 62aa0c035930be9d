package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/plan"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func parseRevision(arg string) (int, error) {
	number, err := strconv.Atoi(arg)
	if err != nil || number < 1 {
		return 0, stack.Invalidf("%q is no revision; `tutti history` lists their numbers", arg)
	}
	return number, nil
}

func (a *app) historyCommand() *cobra.Command {
	var showValues bool
	command := &cobra.Command{
		Use:   "history [REVISION [REVISION]]",
		Short: "List revisions, or compare two",
		Long:  "List the stack's revisions. With one number, show its steps and how far they got; with two, their difference.",
		Example: `  tutti history
  tutti history 7     the steps of revision 7
  tutti history 5 7   what changed from 5 to 7`,
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, args []string) (err error) {
			numbers := make([]int, len(args))
			for i, arg := range args {
				if numbers[i], err = parseRevision(arg); err != nil {
					return err
				}
			}
			if len(numbers) == 2 {
				return a.showDifference(ctx, at, numbers[0], numbers[1], showValues)
			}
			return a.showHistory(ctx, at, numbers)
		}),
	}
	command.Flags().BoolVar(&showValues, "show-values", false, "show the values of variables, commands and labels in a difference")
	return a.withJSON(command)
}

func (a *app) showDifference(ctx context.Context, at intent.Place, from, to int, showValues bool) error {
	steps, err := a.client.Difference(ctx, at.Ref, from, to, showValues)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(struct {
			From  int         `json:"from"`
			To    int         `json:"to"`
			Steps []plan.Step `json:"steps"`
		}{from, to, steps})
	}
	for _, step := range steps {
		fmt.Print(describeStep(a.console.out, step))
	}
	if len(steps) == 0 {
		fmt.Printf("Revisions %d and %d are the same.\n", from, to)
	}
	return nil
}

func (a *app) showHistory(ctx context.Context, at intent.Place, only []int) error {
	revisions, err := a.client.History(ctx, at.Ref)
	if err != nil {
		return err
	}
	if len(only) > 0 {
		if revisions = slices.DeleteFunc(revisions, func(r stack.Revision) bool { return r.Number != only[0] }); len(revisions) == 0 {
			return stack.Invalidf("the stack %s has no revision %d; `tutti history` lists what there is", at.Ref.Name, only[0])
		}
	}
	if a.json {
		return printJSON(struct {
			Stack     string           `json:"stack"`
			Revisions []stack.Revision `json:"revisions"`
		}{at.Ref.Name, revisions})
	}
	p, rows := a.console.out, [][]span{cells(dim, "REVISION", "OUTCOME", "AT", "WHAT")}
	for _, r := range revisions {
		rows = append(rows, []span{{plain, strconv.Itoa(r.Number)}, outcomeSpan(r.Outcome), {plain, r.At.Local().Format(time.DateTime)}, {plain, summarize(r)}})
	}
	fmt.Print(p.table(rows))
	if len(only) == 0 {
		return nil
	}
	fmt.Println()
	for _, step := range revisions[0].Steps {
		fmt.Print(describeStep(p, plan.Step{Service: step.Service, Action: plan.Action(step.Action), Reason: step.Reason, Changes: step.Changes}))
		outcome := outcomeSpan(step.Outcome)
		if step.Outcome == stack.OutcomePending && revisions[0].Outcome.Final() {
			outcome.text = "not finished"
		}
		var instances []string
		for _, instance := range step.Instances {
			instances = append(instances, fmt.Sprintf("%s (%s)", instance.Name, stack.ShortID(instance.ID)))
		}
		fmt.Printf("    %s\n", strings.TrimSuffix(p.paint(outcome.colour, outcome.text)+": "+text.List(instances), ": "))
	}
	var diagnosis stack.Diagnosis
	for _, failure := range revisions[0].Causes {
		failure.Next = ""
		diagnosis.Causes = append(diagnosis.Causes, stack.Cause{Failure: failure, State: stack.Failed})
	}
	fmt.Print(describeDiagnosis(p, diagnosis, 0))
	return nil
}

func outcomeSpan(outcome stack.Outcome) span {
	switch outcome {
	case stack.OutcomeSucceeded:
		return span{green, string(outcome)}
	case stack.OutcomeFailed:
		return span{red, string(outcome)}
	}
	return span{yellow, string(outcome)}
}

func summarize(revision stack.Revision) string {
	var parts, steps []string
	done, started := 0, 0
	for _, step := range revision.Steps {
		started += len(step.Instances)
		if steps = append(steps, step.Action+" "+step.Service); step.Outcome == stack.OutcomeSucceeded {
			done++
		}
	}
	if revision.Imported {
		parts = append(parts, "imported")
	}
	if revision.RollbackOf != 0 {
		parts = append(parts, fmt.Sprintf("back to %d", revision.RollbackOf))
	}
	if len(steps) > 0 {
		parts = append(parts, text.List(steps))
	}
	if revision.Outcome != stack.OutcomeSucceeded && revision.Outcome != stack.OutcomeCreated && revision.ReadyAt.IsZero() {
		parts = append(parts, fmt.Sprintf("%d of %s done, %s started", done, text.Count(len(steps), "step"), text.Count(started, "instance")))
	}
	if revision.Error != "" {
		parts = append(parts, text.Printable(revision.Error))
	}
	return strings.Join(parts, "; ")
}
