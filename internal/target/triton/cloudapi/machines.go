package cloudapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// pageSize is the most that CloudAPI gives at once.
const pageSize = 1000

// Machines lists all of the account's machines, deleted and failed ones too, or none. Pages go by offset, so while
// machines come and go one may be listed twice or passed over.
func (c *Client) Machines(ctx context.Context) ([]Machine, error) {
	var all []Machine
	for seen := map[string]bool{}; ; {
		page, limit, err := c.page(ctx, len(all), pageSize)
		if err != nil {
			return nil, err
		}
		if all = append(all, page...); len(page) < limit {
			return all, nil
		}
		before := len(seen)
		for _, machine := range page {
			seen[machine.ID] = true
		}
		if len(seen) == before {
			return nil, c.unreachable("gives the same machines on every page")
		}
	}
}

// Check finds out with one small request whether the account's machines can be listed.
func (c *Client) Check(ctx context.Context) error {
	_, _, err := c.page(ctx, 0, 1)
	return err
}

// page also returns the number of machines that make a full one.
func (c *Client) page(ctx context.Context, offset, limit int) (machines []Machine, full int, err error) {
	a, err := c.call(ctx, http.MethodGet, fmt.Sprintf("/machines?limit=%d&offset=%d&tombstone=true", limit, offset))
	if err != nil {
		return nil, 0, err
	}
	if !a.ok() {
		return nil, 0, c.unreachable("does not list the machines of %s: %s; check the URL and the account", c.at.Account, a)
	}
	if err := json.Unmarshal(a.body, &machines); err != nil || machines == nil {
		return nil, 0, c.unreachable("answers with something that is no list of machines; check its URL")
	}
	if count, err := strconv.Atoi(a.header.Get("X-Resource-Count")); err == nil && len(machines) < count {
		return nil, 0, c.unreachable("announced %d machines and sent %d; try again", count, len(machines))
	}
	if granted, _ := strconv.Atoi(a.header.Get("X-Query-Limit")); granted > 0 {
		limit = min(limit, granted)
	}
	return machines, limit, nil
}

// Machine asks for one. A machine that CloudAPI no longer knows counts as deleted.
func (c *Client) Machine(ctx context.Context, id string) (Machine, error) {
	machine := Machine{ID: id, State: Deleted}
	a, err := c.call(ctx, http.MethodGet, "/machines/"+url.PathEscape(id))
	if err != nil || a.gone() {
		return machine, err
	}
	if machine.State = Unknown; !a.ok() || json.Unmarshal(a.body, &machine) != nil {
		return machine, c.unreachable("does not tell of the machine %s: %s", id, a)
	}
	return machine, nil
}

// Start asks for a machine to be started. Like Stop and Delete, it returns before that has happened.
func (c *Client) Start(ctx context.Context, id string) error {
	return c.change(ctx, "start", http.MethodPost, url.PathEscape(id)+"?action=start")
}

// Stop asks for a machine to be stopped.
func (c *Client) Stop(ctx context.Context, id string) error {
	return c.change(ctx, "stop", http.MethodPost, url.PathEscape(id)+"?action=stop")
}

// Delete asks for a machine to be destroyed, with its disk.
func (c *Client) Delete(ctx context.Context, id string) error {
	return c.change(ctx, "delete", http.MethodDelete, url.PathEscape(id))
}

// change leaves a machine that is gone for the next listing to report.
func (c *Client) change(ctx context.Context, verb, method, path string) error {
	a, err := c.call(ctx, method, "/machines/"+path)
	if err != nil || a.ok() || a.gone() {
		return err
	}
	return fmt.Errorf("CloudAPI refuses to %s it: %s", verb, a)
}
