package api

import (
	"maps"
	"net/http"
	"slices"

	"tutti/internal/source/catalog"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

type searchParams struct {
	Words string `query:"q" doc:"Only the apps that mention every word."`
}

// Offer is an app as its form needs it.
type Offer struct {
	catalog.App
	catalog.Preview
	Instance string   `json:"instance" doc:"The name that an instance gets by default."`
	Targets  []string `json:"targets"`
}

// Installed is an instance with its present answers.
type Installed struct {
	catalog.App
	Answers map[string]string `json:"answers"`
	Secrets []string          `json:"secrets" doc:"The inputs that have a secret answer, which is not shown."`
}

func (c *call) library() *catalog.Library { return catalog.Open(c.home, c.caller().Env) }

func catalogRoutes() []route {
	return []route{
		answer(about{pattern: "GET /catalog", id: "listApps", summary: "The catalogs and their apps", side: onPort}, (*call).listApps),
		answer(about{pattern: "GET /catalog/{catalog}/{app}", id: "getApp", summary: "An app with its inputs", side: onPort, open: true}, (*call).offer),
		answer(about{pattern: "GET /stacks/{stack}/app", id: "getInstance", summary: "The app that a stack is an instance of, with its answers", side: onPort, open: true}, (*call).installed),
	}
}

func (c *call) listApps(p searchParams, _ none) (catalog.Listing, error) {
	listing, err := c.library().List(c.ctx, "")
	listing.Apps = catalog.Matching(listing.Apps, p.Words)
	return listing, err
}

func (c *call) offer(_, _ none) (Offer, error) {
	app, err := c.library().Find(c.ctx, c.r.PathValue("catalog")+"/"+c.r.PathValue("app"))
	if err != nil {
		return Offer{}, err
	}
	offer := Offer{App: *app, Instance: composefile.InstanceName(app.Name)}
	offer.Preview, _ = app.Preview(c.ctx) // a sample answer may be invalid; the plan of a real one says more
	offer.Targets, err = c.intentCaller("").Targets(c.ctx)
	return offer, err
}

func (c *call) installed(_, _ none) (Installed, error) {
	found, err := c.core.Installation(c.ctx, c.ref)
	if err != nil {
		return Installed{}, err
	}
	if found.App == nil {
		return Installed{}, problemf(http.StatusNotFound, "the stack %s was not installed from a catalog", c.ref.Name)
	}
	app, err := c.library().Choose(c.ctx, found.App.FullName(), catalog.Instance{Name: c.ref.Name, Installation: found})
	installed := Installed{App: stack.Value(app), Answers: map[string]string{}, Secrets: []string{}}
	maps.Copy(installed.Answers, found.App.Answers)
	installed.Secrets = append(installed.Secrets, slices.Sorted(maps.Keys(found.App.Secrets))...)
	return installed, err
}
