package core

import (
	"cmp"
	"context"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// Traffic is a part of a service's exchanges. The first part has none, and says what to expect.
type Traffic struct {
	stack.TrafficBatch
	// Unstarted is set while the stack has no definition of the service, so that only its file tells what it has.
	Unstarted bool `json:"unstarted,omitempty"`
	// Notes name the calls to the service that are not recorded.
	Notes []string `json:"notes,omitempty"`
}

// Traffic sends a service's recent HTTP exchanges. A follow goes on until ctx ends, through `down` and `up`.
func (m *Manager) Traffic(ctx context.Context, ref Ref, query stack.TrafficQuery, send func(Traffic) error) error {
	c, release := m.acquire(ref)
	defer release()
	if err := c.observeAs(ctx, ref, Selection{Services: []string{query.Service}}); err != nil {
		return err
	}
	source, records := c.target.(target.TrafficSource)
	if !records {
		return stack.Invalidf("the target %s records no traffic; the target local does", c.header().Target)
	}
	for first := true; ; first = false {
		observed, changed := c.view.Changed(), c.changed.Wait()
		outlook, err := c.trafficOutlook(query.Service)
		if err == nil && first {
			err = send(outlook)
		}
		if err == nil {
			err = source.Traffic(ctx, query, func(batch stack.TrafficBatch) error {
				query.Resume(batch)
				c.nameParties(ctx, batch.Exchanges)
				return send(Traffic{TrafficBatch: batch})
			})
		}
		if err != nil || !query.Follow {
			return err
		}
		select {
		case <-observed:
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// trafficOutlook is an error for a service whose traffic cannot be seen at all.
func (c *controller) trafficOutlook(service string) (Traffic, error) {
	records := c.specs(c.view.All())
	spec := records[service].Spec
	if spec == nil {
		return Traffic{Unstarted: true}, nil
	}
	notes, err := spec.UnrecordedTraffic()
	if err != nil || spec.Kind() != stack.Container || spec.Relayed {
		return Traffic{Notes: notes}, err
	}
	for name, other := range records {
		if name != service && other.Spec.Kind() == stack.Container {
			notes = append(notes, "containers that call "+service+" by its name reach it directly, so tutti does not see them; "+
				"with `deploy.update_config.order: start-first` they come through its endpoints")
			break
		}
	}
	return Traffic{Notes: notes}, nil
}

// nameParties turns the addresses of callers and replicas into the names of instances.
func (c *controller) nameParties(ctx context.Context, exchanges []stack.Exchange) {
	// A container that calls as soon as it starts may be quicker than the news of its start.
	const newsDelay = 500 * time.Millisecond
	for {
		observed, index := c.view.Changed(), c.leases.ByAddress()
		var wait time.Duration
		for i := range exchanges {
			x := &exchanges[i]
			// A request may be held until its replica has started.
			x.Instance = index.Holder(x.Backend, x.Time, x.Time.Add(time.Duration(x.DurationMS*float64(time.Millisecond))))
			x.Peer.Instance = cmp.Or(x.Peer.Instance, index.Holder(x.Peer.Address, x.Time, x.Time))
			if x.Caller = x.Peer.String(); x.Peer.Address != "" && x.Peer.Instance == "" {
				wait = max(wait, min(newsDelay, newsDelay-time.Since(x.Time)))
			}
		}
		select {
		case <-observed:
			continue
		case <-time.After(wait):
		case <-ctx.Done():
		}
		return
	}
}
