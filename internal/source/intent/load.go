package intent

import (
	"context"
	"slices"
	"strings"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/text"
)

// Read loads a file, and passes on its warnings.
func (c *Caller) Read(ctx context.Context, file composefile.Options, selection composefile.Selection) (*composefile.Loaded, error) {
	loaded, err := composefile.Load(ctx, file, selection)
	if err != nil {
		return nil, err
	}
	for _, warning := range loaded.Warnings {
		c.warn(warning)
	}
	return loaded, nil
}

// Load reads a file for the target that the caller has chosen.
func (c *Caller) Load(ctx context.Context, file composefile.Options, selection composefile.Selection) (*Project, error) {
	loaded, err := c.Read(ctx, file, selection)
	if err != nil {
		return nil, err
	}
	settings, err := c.Settings(loaded)
	switch {
	case err != nil:
		return nil, err
	case settings.Type == stack.Local:
		return c.ForThisMachine(loaded)
	case settings.Type == stack.Triton:
		return c.forTriton(loaded, settings)
	}
	p, in, err := c.ForCluster(ctx, loaded, settings)
	if err == nil {
		p.Stack = in.Packed(in.Copies)
	}
	return p, err
}

// ErrKubeContext refuses a kubeconfig's context where there is no cluster.
var ErrKubeContext = stack.Invalidf("--kube-context is for a cluster; choose one with --target, as in --target kubernetes")

// Settings returns what a file says of the caller's target.
func (c *Caller) Settings(loaded *composefile.Loaded) (settings stack.Target, err error) {
	if settings.Type = stack.Local; c.Target != "" {
		settings, err = loaded.Target(c.Target)
	}
	if err == nil && !settings.Type.OnCluster() && c.KubeContext != "" {
		err = ErrKubeContext
	}
	return settings, err
}

// ForThisMachine makes the stack of the local target.
func (c *Caller) ForThisMachine(loaded *composefile.Loaded) (p *Project, err error) {
	p = &Project{Loaded: loaded}
	var notices []stack.Notice
	p.Stack, notices, err = loaded.Stack()
	for _, notice := range notices {
		c.warn(p.Describe(notice))
	}
	return p, err
}

// ForCluster reads all that a translation needs.
func (c *Caller) ForCluster(ctx context.Context, loaded *composefile.Loaded, settings stack.Target) (_ *Project, in manifest.Input, err error) {
	var notices []stack.Notice
	if in.Deployable, notices, err = loaded.Deployable(ctx, settings); err != nil {
		return nil, in, err
	}
	in.Copies = composefile.ReadCopies(manifest.Sources(in.Stack), manifest.MaxData)
	p := &Project{Loaded: loaded, Stack: in.Stack}
	return p, in, c.Report(p, notices)
}

// Report passes on the warnings among some notices, and returns the refusals as one error.
func (c *Caller) Report(p *Project, notices []stack.Notice) error {
	var refusals []string
	for _, notice := range notices {
		line := text.Escape(strings.TrimPrefix(p.Locate(notice)+": "+notice.String(), ": "))
		if notice.Fatal {
			refusals = append(refusals, line)
		} else {
			c.warn(line)
		}
	}
	if len(refusals) > 0 {
		return stack.Invalidf("%s", strings.Join(refusals, "\n"))
	}
	return nil
}

// ProvidersForCluster returns the resources that `down -v` calls on, with what they depend on, or nil if the file has
// none, or cannot be read for the target.
func (c *Caller) ProvidersForCluster(ctx context.Context, file composefile.Options, whole *composefile.Loaded) *stack.Stack {
	var names []string
	for name, resource := range whole.Resources() {
		if resource.Provider.Reports() {
			names = append(names, name)
		}
	}
	settings, err := c.Settings(whole)
	if slices.Sort(names); err != nil || len(names) == 0 || !settings.Type.OnCluster() {
		return nil
	}
	loaded, err := composefile.Load(ctx, file, composefile.Selection{Services: names})
	if err != nil {
		return nil
	}
	deployable, _, err := loaded.Deployable(ctx, settings)
	if err != nil {
		return nil
	}
	return deployable.Packed(composefile.ReadCopies(manifest.Sources(deployable.Stack), manifest.MaxData))
}
