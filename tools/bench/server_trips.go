package main

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// roundTrips is the slope of a command's time over the link's delay, which leaves out the time that either side works.
func (s *server) roundTrips(command tool, args ...string) float64 {
	const near, far, runs = 50 * time.Millisecond, 250 * time.Millisecond, 3
	defer s.Delay(0)
	best := map[time.Duration]float64{near: math.Inf(1), far: math.Inf(1)}
	for range runs {
		for delay := range best {
			s.Delay(delay)
			best[delay] = min(best[delay], command.time(args...))
		}
	}
	return (best[far] - best[near]) / (2 * (far - near).Seconds())
}

// atMostTrips rounds, since a count is whole and its measurement is not.
func atMostTrips(limit float64) target {
	return comparison{itself.show, func(m medians) float64 { return math.Round(m[ours]) }}.atMost(limit, fmt.Sprint("at most ", limit))
}

// tripsCase has a stack with each kind of thing that travels: an image that is built, a config and a folder.
func tripsCase(setup *trial) benchCase {
	setup.needServer()
	setup.needImage("busybox")
	const rest = `    build: web
    configs: [settings]
    volumes: ["./static:/site/static:ro"]
configs: {settings: {file: settings.conf}}
`
	trips := format("%.1f", 1)
	return benchCase{
		rows: []row{
			{"`ps`: round trips beyond ssh's own", trips, atMostTrips(2)},
			{"`up -d` with nothing to do: the same", trips, atMostTrips(4)},
		},
		mostRounds: 1,
		tutti: func(t *trial) []float64 {
			t.forgetBuilds()
			s := t.server()
			s.forgetImages()
			t.write("web/Dockerfile", "FROM busybox\nCOPY "+t.name+" /site/page\n")
			for _, name := range []string{"web/" + t.name, "settings.conf", "static/index.html", "static/style.css"} {
				t.write(name, name)
			}
			project := s.tutti(t.write("compose.yaml", webService+rest+s.target()))[0]
			project.run("up", "-d")
			before := project.run("ps", "-q")
			own := s.roundTrips(s.ssh(), "true")
			figures := []float64{s.roundTrips(project, "ps") - own, s.roundTrips(project, "up", "-d") - own}
			after := project.run("ps", "-q")
			expect(len(strings.Fields(before)) == 1 && after == before, "the containers were %q, and are %q", before, after)
			return figures
		},
	}
}
