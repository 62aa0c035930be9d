// Package agent answers the questions of package cloud, with the credentials of its own process. It alone links the
// clouds' libraries.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"tutti/internal/resource"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
)

// callTimeout bounds one request to a cloud.
const callTimeout = 30 * time.Second

// storage is one cloud's buckets, as one user has them. It holds no policy about whose a bucket is.
type storage interface {
	// logIn finds the credentials and their account. It comes before every other call that reaches the network.
	logIn(ctx context.Context) error
	// look returns nil if nothing has the name.
	look(ctx context.Context, name string) (*sighting, error)
	// create makes a bucket with its tags, or none. It returns errExists if the name is in use.
	create(ctx context.Context, name string, tags tags) error
	makePrivate(ctx context.Context, name string) error
	holdsObjects(ctx context.Context, name string) (bool, error)
	empty(ctx context.Context, name string) error
	remove(ctx context.Context, name string) error
	// site says where the calls go. logIn adds the account, and look may correct the region.
	site() cloud.Site
}

// sighting is what look sees of a bucket.
type sighting struct {
	tags tags
	// region is empty unless the cloud has told it, which it does only of a bucket that exists.
	region string
	// denial is set if the bucket cannot be looked at and is none of the account's.
	denial error
}

var errExists = errors.New("the name is in use")

// Serve reads one question, and writes its answer.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	var e errand
	if err := json.NewDecoder(in).Decode(&e.Question); err != nil {
		return err
	}
	if err := e.run(ctx); err != nil {
		e.answer.Fault = asFault(err)
	}
	return json.NewEncoder(out).Encode(e.answer)
}

// errand is the work on one question.
type errand struct {
	cloud.Question
	storage storage
	answer  cloud.Answer
	// seen is what has the bucket's name, if anything does.
	seen sighting
}

func (e *errand) run(ctx context.Context) (err error) {
	where, known := e.Bucket.Where, stack.Value(e.Site)
	where.Region = cmp.Or(known.Region, where.Region)
	if where.Cloud == stack.GCP {
		where.Project = cmp.Or(where.Project, known.Account)
		e.storage, err = openGCS(where)
	} else {
		e.storage, err = openS3(ctx, where)
	}
	if err != nil {
		return err
	}
	// Another server would call the bucket absent, and it would be forgotten while it still exists.
	if site := e.storage.site(); e.Site != nil && (site.Custom || known.Custom) && site.Endpoint != known.Endpoint {
		return elsewhere(known, site.Endpoint)
	}
	if err := e.storage.logIn(ctx); err != nil {
		return err
	}
	if err := e.locate(ctx); err != nil {
		return err
	}
	switch e.Action {
	case cloud.Survey:
		return e.checkUsable()
	case cloud.Create:
		return e.create(ctx)
	}
	// A cloud lists all of an account's buckets, but another server may list only those that the caller can use.
	if e.answer.State == cloud.Hidden && e.answer.Site.Custom {
		return e.seen.denial
	}
	if e.answer.State != cloud.Owned {
		return nil
	}
	if e.answer.HoldsObjects, err = e.storage.holdsObjects(ctx, known.Bucket); err == nil && e.Action == cloud.Delete {
		err = e.delete(ctx)
	}
	if err != nil && e.locate(ctx) == nil && e.answer.State == cloud.Absent { // another that has it was quicker
		return nil
	}
	return err
}

// locate settles the bucket's name, and finds out whose that is.
func (e *errand) locate(ctx context.Context) error {
	site, known := e.storage.site(), stack.Value(e.Site)
	name := cmp.Or(known.Bucket, e.Bucket.Name, defaultName(e.Owner, site.Account))
	seen, err := e.storage.look(ctx, name)
	if err != nil {
		return err
	}
	site, e.seen = e.storage.site(), stack.Value(seen)
	// The clouds have one set of names for all accounts, but another S3 server may give each its own.
	unseen := e.seen.denial != nil || seen == nil && site.Custom && site.Cloud == stack.AWS
	switch site.Bucket = name; {
	case unseen && e.Site != nil && site.Account != known.Account:
		return elsewhere(known, site.Holder())
	case seen == nil:
		e.answer.State = cloud.Absent
	case seen.denial != nil:
		e.answer.State = cloud.Hidden
	case seen.tags.claim(e.Owner):
		e.answer.State, e.answer.Shared, site.Region = cloud.Owned, seen.tags.madeByAnother(e.Owner), cmp.Or(seen.region, site.Region)
	default:
		e.answer.State = cloud.Foreign
	}
	e.answer.Site = site
	return nil
}

// defaultName is the same each time, so that a lost state finds the bucket again, and is unlikely to be anyone else's.
func defaultName(owner cloud.Owner, account string) string {
	return resource.BucketName(owner.Stack, owner.Service, shortDigest(account, owner.Stack, owner.Service, owner.Place, owner.Person))
}

func shortDigest(parts ...string) string { return stack.DigestOf(parts)[2:12] }

// checkUsable refuses what `up` could not turn into the stack's bucket.
func (e *errand) checkUsable() error {
	switch site, region := e.answer.Site, e.Bucket.Where.Region; {
	case e.answer.State == cloud.Foreign, e.answer.State == cloud.Hidden && e.seen.region != "":
		return e.taken()
	case e.answer.State == cloud.Owned && region != "" && !strings.EqualFold(region, site.Region):
		return &cloud.Fault{
			Reason: "the " + site.Name() + " is in the region " + site.Region + ", and a bucket cannot move to " + region,
			Next:   "set the region back, give the bucket another `name`, or delete it with `tutti down -v`",
		}
	}
	return nil
}

func (e *errand) create(ctx context.Context) error {
	if err := e.checkUsable(); err != nil {
		return err
	}
	name := e.answer.Site.Bucket
	if e.answer.State != cloud.Owned {
		// A bucket that was left without its tags would be no one's.
		err := e.storage.create(context.WithoutCancel(ctx), name, tagsOf(e.Owner))
		if errors.Is(err, errExists) { // which an earlier try, or another `up` of this stack, may have made
			if err = e.locate(ctx); err == nil && e.answer.State != cloud.Owned {
				err = e.taken()
			}
		}
		if err != nil {
			return err
		}
	}
	if err := e.storage.makePrivate(ctx, name); err != nil {
		fault := asFault(err)
		fault.Refused = false
		return fault
	}
	return nil
}

func (e *errand) delete(ctx context.Context) error {
	site := e.answer.Site
	if worth := e.answer.Worth(); worth != "" && !e.Force {
		return &cloud.Fault{Reason: "the " + site.Name() + " " + worth, Next: "pass --yes to delete it all the same"}
	}
	if e.answer.HoldsObjects {
		if err := e.storage.empty(ctx, site.Bucket); err != nil {
			return err
		}
	}
	return e.storage.remove(ctx, site.Bucket)
}

func (e *errand) taken() error {
	whose, next := "by another account", "choose another with the option `name`"
	switch holder := e.seen.tags[stackTag]; {
	case e.answer.State != cloud.Foreign:
	case len(e.seen.tags) == 0 && e.Site != nil && e.Site.Custom: // where the tags take a second call
		whose = "by a bucket that tutti did not create, or was cut off from tagging; it is left as it is"
		next = "delete it yourself if it is of no use, or " + next
	case holder == "":
		whose = "by a bucket that tutti did not create, which is left as it is"
	case holder == tagValue(e.Owner.Stack):
		whose = "by this stack on another target"
	default:
		whose = "by the stack " + shown(holder)
	}
	return &cloud.Fault{Reason: "the bucket name " + e.answer.Site.Bucket + " is taken " + whose, Next: next, Refused: true}
}

func elsewhere(known cloud.Site, now string) error {
	return &cloud.Fault{
		Reason: "the " + known.Name() + " is in " + known.Holder() + ", but your settings lead to " + now,
		Next:   "use the credentials and endpoint that it was made with; for a new bucket beside it, set another `name`",
	}
}
