package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/sync/errgroup"

	"tutti/internal/host/background"
	"tutti/internal/resource/cloud"
)

// gcsStorage speaks Cloud Storage's JSON API.
type gcsStorage struct {
	client *http.Client
	at     cloud.Site
}

type gcsBucket struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	Labels   tags   `json:"labels"`
	IAM      gcsIAM `json:"iamConfiguration"`
}

type gcsIAM struct {
	PublicAccessPrevention string `json:"publicAccessPrevention"`
	Uniform                struct {
		Enabled bool `json:"enabled"`
	} `json:"uniformBucketLevelAccess"`
}

// gcsPage is one of a listing of buckets, or of objects.
type gcsPage struct {
	Items []gcsItem `json:"items"`
	Next  string    `json:"nextPageToken"`
}

type gcsItem struct {
	Name       string `json:"name"`
	Generation string `json:"generation"`
}

// labelsObject holds a bucket's labels on an emulator that drops them, as fake-gcs-server does.
const labelsObject = ".tutti-labels"

const bucketsPath = "/storage/v1/b"

func bucketPath(name string) string { return bucketsPath + "/" + url.PathEscape(name) }

func objectPath(bucket, object string) string {
	return bucketPath(bucket) + "/o/" + url.PathEscape(object)
}

func (g *gcsStorage) site() cloud.Site { return g.at }

func (g *gcsStorage) look(ctx context.Context, name string) (*bucketInfo, error) {
	var bucket gcsBucket
	status, denial := g.call(ctx, gcsCall{permission: "storage.buckets.get", method: http.MethodGet, path: bucketPath(name), answer: &bucket})
	if status == http.StatusNotFound {
		return nil, nil
	} else if denial != nil && status != http.StatusForbidden {
		return nil, denial
	}
	// Anyone can put the stack's labels on a bucket, so only one in the project counts.
	var listing gcsPage
	query := url.Values{"project": {g.at.Account}, "prefix": {name}}
	if _, err := g.call(ctx, gcsCall{permission: "storage.buckets.list", method: http.MethodGet, path: bucketsPath, query: query, answer: &listing}); err != nil {
		return nil, cmp.Or(denial, err)
	}
	if !slices.ContainsFunc(listing.Items, func(item gcsItem) bool { return item.Name == name }) {
		return &bucketInfo{denial: cmp.Or(denial, error(&cloud.Error{Reason: "the bucket " + name + " is not in " + g.at.Holder(), Next: "check the project"}))}, nil
	}
	if denial != nil || !g.at.Custom {
		return &bucketInfo{tags: bucket.Labels, region: strings.ToLower(bucket.Location)}, denial
	}
	// An emulator also gives all buckets one location.
	if len(bucket.Labels) == 0 {
		read := gcsCall{permission: "storage.objects.get", method: http.MethodGet, path: objectPath(name, labelsObject), query: url.Values{"alt": {"media"}}, answer: &bucket.Labels}
		if status, err := g.call(ctx, read); err != nil && status != http.StatusNotFound {
			return nil, err
		}
	}
	return &bucketInfo{tags: bucket.Labels}, nil
}

func (g *gcsStorage) create(ctx context.Context, name string, labels tags) error {
	wanted, made := gcsBucket{Name: name, Location: g.at.Region, Labels: labels, IAM: gcsIAM{PublicAccessPrevention: "enforced"}}, gcsBucket{}
	wanted.IAM.Uniform.Enabled = true
	status, err := g.call(ctx, gcsCall{permission: "storage.buckets.create", method: http.MethodPost, path: bucketsPath, query: url.Values{"project": {g.at.Account}}, body: wanted, answer: &made})
	if status == http.StatusConflict {
		return errExists
	} else if err != nil || !g.at.Custom || len(made.Labels) > 0 {
		return err
	}
	query := url.Values{"uploadType": {"media"}, "name": {labelsObject}}
	if _, err = g.call(ctx, gcsCall{permission: "storage.objects.create", method: http.MethodPost, path: "/upload" + bucketPath(name) + "/o", query: query, body: labels}); err != nil {
		_ = g.remove(ctx, name) // the first failure is the one to report
	}
	return err
}

// makePrivate has nothing to do, as create has asked for that.
func (g *gcsStorage) makePrivate(context.Context, string) error { return nil }

// eachPage goes through every version of the objects, until visit returns false.
func (g *gcsStorage) eachPage(ctx context.Context, name string, visit func([]gcsItem) (bool, error)) error {
	for query := (url.Values{"versions": {"true"}}); ; {
		var page gcsPage
		if _, err := g.call(ctx, gcsCall{permission: "storage.objects.list", method: http.MethodGet, path: bucketPath(name) + "/o", query: query, answer: &page}); err != nil {
			return err
		}
		objects := slices.DeleteFunc(page.Items, func(item gcsItem) bool { return g.at.Custom && item.Name == labelsObject })
		if more, err := visit(objects); err != nil || !more || page.Next == "" {
			return err
		}
		query.Set("pageToken", page.Next)
	}
}

func (g *gcsStorage) holdsObjects(ctx context.Context, name string) (holds bool, err error) {
	err = g.eachPage(ctx, name, func(objects []gcsItem) (bool, error) {
		holds = len(objects) > 0
		return !holds, nil
	})
	return holds, err
}

func (g *gcsStorage) empty(ctx context.Context, name string) error {
	return g.eachPage(ctx, name, func(objects []gcsItem) (bool, error) {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(16)
		for _, object := range objects {
			group.Go(func() error {
				return g.delete(ctx, "storage.objects.delete", objectPath(name, object.Name), url.Values{"generation": {object.Generation}})
			})
		}
		return true, group.Wait()
	})
}

func (g *gcsStorage) remove(ctx context.Context, name string) error {
	if !g.at.Custom {
		return g.delete(ctx, "storage.buckets.delete", bucketPath(name), nil)
	}
	// The labels go only once they are all that stands in the way, so that a denial leaves the bucket the stack's.
	status, err := g.call(ctx, gcsCall{permission: "storage.buckets.delete", method: http.MethodDelete, path: bucketPath(name)})
	if status != http.StatusConflict && status != http.StatusPreconditionFailed {
		return err
	}
	if holds, unknown := g.holdsObjects(ctx, name); holds || unknown != nil {
		return err
	}
	if err := g.delete(ctx, "storage.objects.delete", objectPath(name, labelsObject), nil); err != nil {
		return err
	}
	return g.delete(ctx, "storage.buckets.delete", bucketPath(name), nil)
}

func (g *gcsStorage) delete(ctx context.Context, permission, path string, query url.Values) error {
	if status, err := g.call(ctx, gcsCall{permission: permission, method: http.MethodDelete, path: path, query: query}); status != http.StatusNotFound {
		return err
	}
	return nil
}

// noMatterOfPermission lists the reasons for a 403 that no role would fix, such as a project with no billing.
var noMatterOfPermission = []string{"accountDisabled", "accessNotConfigured", "objectUnderActiveHold", "retentionPolicyNotMet"}

// gcsCall is one request. body and answer are JSON, and may be nil.
type gcsCall struct {
	permission, method, path string
	query                    url.Values
	body, answer             any
}

// call returns the status, and an error unless that is a success. Like Google's clients, it repeats what may pass.
func (g *gcsStorage) call(ctx context.Context, c gcsCall) (status int, err error) {
	const tries = 4
	for try, pause := 1, 250*time.Millisecond; ; try, pause = try+1, 2*pause {
		status, err = g.callOnce(ctx, c)
		if try == tries || status != http.StatusTooManyRequests && status < http.StatusInternalServerError || background.Sleep(ctx, pause) != nil {
			return status, err
		}
	}
}

func (g *gcsStorage) callOnce(ctx context.Context, c gcsCall) (status int, err error) {
	var body []byte
	if c.body != nil {
		if body, err = json.Marshal(c.body); err != nil {
			return 0, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, c.method, g.at.Endpoint+c.path+"?"+c.query.Encode(), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := g.client.Do(request)
	if _, refused := errors.AsType[*oauth2.RetrieveError](err); refused {
		return 0, tokenError(err)
	} else if err != nil {
		return 0, googleCloud.unreachable(err)
	}
	defer response.Body.Close()
	const longestAnswer = 16 << 20
	decoder := json.NewDecoder(io.LimitReader(response.Body, longestAnswer))
	if status = response.StatusCode; status < http.StatusMultipleChoices {
		if c.answer != nil && decoder.Decode(c.answer) != nil {
			return status, googleCloud.failed(c.permission, "its answer is not what the JSON API gives")
		}
		return status, nil
	}
	var failure struct {
		Error struct {
			Message string
			Errors  []struct{ Reason string }
		}
	}
	_ = decoder.Decode(&failure) // the status is left to go by
	switch why := cmp.Or(failure.Error.Message, response.Status); status {
	case http.StatusUnauthorized:
		return status, googleCloud.expired(why)
	case http.StatusForbidden:
		if reasons := failure.Error.Errors; len(reasons) > 0 && slices.Contains(noMatterOfPermission, reasons[0].Reason) {
			return status, googleCloud.failed(c.permission, why)
		}
		return status, googleCloud.denied(c.permission, why)
	default:
		return status, googleCloud.failed(c.permission, why)
	}
}
