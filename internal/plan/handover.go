package plan

// handOver plans the goals that change who runs a service.
func (p *planner) handOver() {
	step := map[Goal]Step{
		GoalImport:    {Action: Import, Reason: "another tool started it, and it is taken in as it runs"},
		GoalIntercept: {Action: Intercept, Reason: "its instances stop, and its traffic goes to a program on this machine"},
		GoalRelease:   {Action: GiveBack, Reason: "its interception ends"},
	}[p.Goal]
	for _, step.Service = range p.Wanted.Names() {
		p.plan.Add(step)
	}
}
