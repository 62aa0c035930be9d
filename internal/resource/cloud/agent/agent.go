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
	look(ctx context.Context, name string) (*bucketInfo, error)
	// create makes a bucket with its tags, or none. It returns errExists if the name is in use.
	create(ctx context.Context, name string, tags tags) error
	makePrivate(ctx context.Context, name string) error
	holdsObjects(ctx context.Context, name string) (bool, error)
	empty(ctx context.Context, name string) error
	remove(ctx context.Context, name string) error
	// site says where the calls go. logIn adds the account, and look may correct the region.
	site() cloud.Site
}

// bucketInfo is what look sees of a bucket.
type bucketInfo struct {
	tags tags
	// region is empty unless the cloud has told it, which it does only of a bucket that exists.
	region string
	// denial is set if the bucket cannot be looked at and is none of the account's.
	denial error
}

var errExists = errors.New("the name is in use")

// Serve reads one question, and writes its answer.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	var r request
	if err := json.NewDecoder(in).Decode(&r.Question); err != nil {
		return err
	}
	if err := r.run(ctx); err != nil {
		r.answer.Err = asError(err)
	}
	return json.NewEncoder(out).Encode(r.answer)
}

// request is the work on one question.
type request struct {
	cloud.Question
	storage storage
	answer  cloud.Answer
	// seen is what has the bucket's name, if anything does.
	seen bucketInfo
}

func (r *request) run(ctx context.Context) (err error) {
	where, known := r.Bucket.Where, stack.Value(r.Site)
	where.Region = cmp.Or(known.Region, where.Region)
	if where.Cloud == stack.GCP {
		where.Project = cmp.Or(where.Project, known.Account)
		r.storage, err = openGCS(where)
	} else {
		r.storage, err = openS3(ctx, where)
	}
	if err != nil {
		return err
	}
	// Another server would call the bucket absent, and it would be forgotten while it still exists.
	if site := r.storage.site(); r.Site != nil && (site.Custom || known.Custom) && site.Endpoint != known.Endpoint {
		return elsewhere(known, site.Endpoint)
	}
	if err := r.storage.logIn(ctx); err != nil {
		return err
	}
	if err := r.locate(ctx); err != nil {
		return err
	}
	switch r.Action {
	case cloud.Observe:
		return r.checkUsable()
	case cloud.Create:
		return r.create(ctx)
	}
	// A cloud lists all of an account's buckets, but another server may list only those that the caller can use.
	if r.answer.State == cloud.Hidden && r.answer.Site.Custom {
		return r.seen.denial
	}
	if r.answer.State != cloud.Owned {
		return nil
	}
	if r.answer.HoldsObjects, err = r.storage.holdsObjects(ctx, known.Bucket); err == nil && r.Action == cloud.Delete {
		err = r.delete(ctx)
	}
	if err != nil && r.locate(ctx) == nil && r.answer.State == cloud.Absent { // another that has it was quicker
		return nil
	}
	return err
}

// locate settles the bucket's name, and finds out whose that is.
func (r *request) locate(ctx context.Context) error {
	site, known := r.storage.site(), stack.Value(r.Site)
	name := cmp.Or(known.Bucket, r.Bucket.Name, defaultName(r.Owner, site.Account))
	seen, err := r.storage.look(ctx, name)
	if err != nil {
		return err
	}
	site, r.seen = r.storage.site(), stack.Value(seen)
	// The clouds have one set of names for all accounts, but another S3 server may give each its own.
	unseen := r.seen.denial != nil || seen == nil && site.Custom && site.Cloud == stack.AWS
	switch site.Bucket = name; {
	case unseen && r.Site != nil && site.Account != known.Account:
		return elsewhere(known, site.Holder())
	case seen == nil:
		r.answer.State = cloud.Absent
	case seen.denial != nil:
		r.answer.State = cloud.Hidden
	case seen.tags.claim(r.Owner):
		r.answer.State, r.answer.Shared, site.Region = cloud.Owned, seen.tags.madeByAnother(r.Owner), cmp.Or(seen.region, site.Region)
	default:
		r.answer.State = cloud.Foreign
	}
	r.answer.Site = site
	return nil
}

// defaultName is the same each time, so that a lost state finds the bucket again, and is unlikely to be anyone else's.
func defaultName(owner cloud.Owner, account string) string {
	return resource.BucketName(owner.Stack, owner.Service, shortDigest(account, owner.Stack, owner.Service, owner.Place, owner.Person))
}

func shortDigest(parts ...string) string { return stack.DigestOf(parts)[2:12] }

// checkUsable refuses what `up` could not turn into the stack's bucket.
func (r *request) checkUsable() error {
	switch site, region := r.answer.Site, r.Bucket.Where.Region; {
	case r.answer.State == cloud.Foreign, r.answer.State == cloud.Hidden && r.seen.region != "":
		return r.taken()
	case r.answer.State == cloud.Owned && region != "" && !strings.EqualFold(region, site.Region):
		return &cloud.Error{
			Reason: "the " + site.Name() + " is in the region " + site.Region + ", and a bucket cannot move to " + region,
			Next:   "set the region back, give the bucket another `name`, or delete it with `tutti down -v`",
		}
	}
	return nil
}

func (r *request) create(ctx context.Context) error {
	if err := r.checkUsable(); err != nil {
		return err
	}
	name := r.answer.Site.Bucket
	if r.answer.State != cloud.Owned {
		// A bucket that was left without its tags would be no one's.
		err := r.storage.create(context.WithoutCancel(ctx), name, tagsOf(r.Owner))
		if errors.Is(err, errExists) { // which an earlier try, or another `up` of this stack, may have made
			if err = r.locate(ctx); err == nil && r.answer.State != cloud.Owned {
				err = r.taken()
			}
		}
		if err != nil {
			return err
		}
	}
	if err := r.storage.makePrivate(ctx, name); err != nil {
		failure := asError(err)
		failure.Refused = false
		return failure
	}
	return nil
}

func (r *request) delete(ctx context.Context) error {
	site := r.answer.Site
	if worth := r.answer.Worth(); worth != "" && !r.Force {
		return &cloud.Error{Reason: "the " + site.Name() + " " + worth, Next: "pass --yes to delete it all the same"}
	}
	if r.answer.HoldsObjects {
		if err := r.storage.empty(ctx, site.Bucket); err != nil {
			return err
		}
	}
	return r.storage.remove(ctx, site.Bucket)
}

func (r *request) taken() error {
	whose, next := "by another account", "choose another with the option `name`"
	switch holder := r.seen.tags[stackTag]; {
	case r.answer.State != cloud.Foreign:
	case len(r.seen.tags) == 0 && r.Site != nil && r.Site.Custom: // where the tags take a second call
		whose = "by a bucket that tutti did not create, or was cut off from tagging; it is left as it is"
		next = "delete it yourself if it is of no use, or " + next
	case holder == "":
		whose = "by a bucket that tutti did not create, which is left as it is"
	case holder == tagValue(r.Owner.Stack):
		whose = "by this stack on another target"
	default:
		whose = "by the stack " + shown(holder)
	}
	return &cloud.Error{Reason: "the bucket name " + r.answer.Site.Bucket + " is taken " + whose, Next: next, Refused: true}
}

func elsewhere(known cloud.Site, now string) error {
	return &cloud.Error{
		Reason: "the " + known.Name() + " is in " + known.Holder() + ", but your settings lead to " + now,
		Next:   "use the credentials and endpoint that it was made with; for a new bucket beside it, set another `name`",
	}
}
