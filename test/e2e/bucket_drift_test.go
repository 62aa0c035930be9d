package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// Parts of TestS3Buckets, in which the cloud is not as tutti has left it, or not as Amazon's.

func tagBucket(t *testing.T, admin *s3.Client, bucket string, tags map[string]string) {
	t.Helper()
	var set []types.Tag
	for key, value := range tags {
		set = append(set, types.Tag{Key: &key, Value: &value})
	}
	_, err := admin.PutBucketTagging(t.Context(), &s3.PutBucketTaggingInput{Bucket: &bucket, Tagging: &types.Tagging{TagSet: set}})
	must(t, err)
}

func s3WithColleagues(t *testing.T, p *project, _ *front, admin *s3.Client) {
	_, err := admin.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &p.name})
	must(t, err)
	tagBucket(t, admin, p.name, map[string]string{"tutti-stack": p.name, "tutti-place": "local", "tutti-maker": "0123456789"})
	p.compose("services: {files: {provider: {type: bucket, options: {cloud: aws, name: " + p.name + "}}}}")
	p.run("plan").says("it has the S3 bucket", "another user or machine")
	p.run("up", "-d")
	p.try("down", "-v").exits(2).says("made by another user or machine", "--yes")

	// The --yes that another folder needs would delete the objects too, so it hears of them.
	putObject(t, admin, p.name, "k", "v")
	namesake := p.sibling()
	namesake.write("compose.yaml", "name: "+p.name+"\n"+p.read("compose.yaml"))
	namesake.try("down", "-v").exits(2).says("belongs to the folder", "holds objects")
	equal(t, "the object", objectIn(t, admin, p.name, "k"), "v")
	p.run("down", "-v", "--yes")
	equal(t, "buckets", p.bucketsOf(admin), "")
}

func s3AfterDrift(t *testing.T, p *project, f *front, admin *s3.Client) {
	p.withBucket("cloud: aws").run("up", "-d")
	bucket := p.bucketsOf(admin)
	deleteByHand := func() {
		_, err := admin.DeleteBucket(t.Context(), &s3.DeleteBucketInput{Bucket: &bucket})
		must(t, err)
	}
	p.with("HOME="+p.path("nobody")).run("up", "-d").says("cannot be checked", "no AWS credentials")

	deleteByHand()
	p.run("plan").says("create files", "the one that it had is gone")
	p.run("up", "-d")
	equal(t, "buckets", p.bucketsOf(admin), bucket)

	deleteByHand()
	p.withBucket("cloud: aws, region: eu-west-1").run("up", "-d")
	equal(t, "the bucket in its new region", p.cloudBucket("s3", "eu-west-1", f), bucket)

	// A server on which each account has its own names does not show the bucket to another.
	f.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			_, _ = io.WriteString(w, "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>2</Account></GetCallerIdentityResult></GetCallerIdentityResponse>")
		} else {
			http.Error(w, s3Error("NoSuchBucket"), http.StatusNotFound)
		}
		return true
	})
	p.run("down", "-v", "--dry-run").says("your settings lead to the AWS account 2").omits("is forgotten")

	// Amazon tells where another account's bucket is, and no more.
	f.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path != "/popular":
			return false
		case strings.Contains(r.Header.Get("Authorization"), "/ap-south-1/"):
			http.Error(w, s3Error("AccessDenied"), http.StatusForbidden)
		default:
			w.Header().Set("X-Amz-Bucket-Region", "ap-south-1")
			http.Error(w, s3Error("PermanentRedirect"), http.StatusMovedPermanently)
		}
		return true
	})
	p.withBucket("cloud: aws, region: eu-west-1, name: popular").try("plan").exits(1).says("popular is taken by another account")

	tagBucket(t, admin, bucket, map[string]string{"team": "billing"})
	f.takeChanges()
	p.withBucket("cloud: aws, region: eu-west-1").try("up", "-d").exits(1).says("is taken by a bucket that tutti did not create")
	equal(t, "changes", f.takeChanges(), "")
}

func s3Renamed(t *testing.T, p *project, f *front, admin *s3.Client) {
	options := "{provider: {type: bucket, options: {cloud: aws, name: " + p.name + "}}}"
	p.compose("services: {files: " + options + "}")
	p.run("up", "-d")
	putObject(t, admin, p.name, "k", "v")
	p.compose("services: {uploads: " + options + "}")
	p.run("up", "-d", "--remove-orphans").omits("is kept until")
	equal(t, "the object", objectIn(t, admin, p.name, "k"), "v")
	equal(t, "times that the refusal names it", strings.Count(p.try("down", "-v").exits(2).stderr, "holds objects"), 1)

	// Of the two that delete it, one finds it gone half way.
	var lists atomic.Int32
	f.answerWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("versions") && lists.Add(1) == 1 {
			_ = s3.NewBucketNotExistsWaiter(admin, func(o *s3.BucketNotExistsWaiterOptions) {
				o.MinDelay, o.MaxDelay = 20*time.Millisecond, 100*time.Millisecond
			}).Wait(r.Context(), &s3.HeadBucketInput{Bucket: &p.name}, time.Minute) // the buckets are checked below
		}
		return false
	})
	p.run("down", "-v", "--yes").omits("Kept the data")
	equal(t, "buckets", p.bucketsOf(admin), "")
}

// s3OnAnOlderServer meets what is reported of others: no STS, no tags at creation, no newer checksums, no block on
// public access, and success for the creation of a bucket that exists.
func s3OnAnOlderServer(t *testing.T, p *project, f *front, admin *s3.Client) {
	raced := p.name + "-raced"
	f.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch query := r.URL.Query(); {
		case r.Method == http.MethodPost && r.URL.Path == "/", query.Has("publicAccessBlock"):
			http.Error(w, s3Error("MethodNotAllowed"), http.StatusMethodNotAllowed)
		case bytes.Contains(body, []byte("<Tags>")):
			http.Error(w, s3Error("MalformedXML"), http.StatusBadRequest)
		case len(query) > 0 && len(body) > 0 && r.Header.Get("Content-Md5") == "":
			http.Error(w, s3Error("MissingContentMD5"), http.StatusBadRequest)
		case r.Method == http.MethodPut && r.URL.RequestURI() == "/"+raced:
			_, _ = admin.CreateBucket(r.Context(), &s3.CreateBucketInput{Bucket: &raced}) // the message below shows both
			_, _ = admin.PutObject(r.Context(), &s3.PutObjectInput{Bucket: &raced, Key: new("k"), Body: strings.NewReader("theirs")})
		default:
			return false
		}
		return true
	})
	p.withBucket("cloud: aws, region: garage").run("up", "-d")
	contains(t, "the calls", f.takeChanges(), "<LocationConstraint>garage<", "<Key>tutti-stack<")
	putObject(t, admin, p.cloudBucket("s3", "garage", f), "k", "v")

	p.withBucket("cloud: aws, name: "+raced).try("up", "-d").exits(1).says("is taken by a bucket that tutti did not create")
	equal(t, "changes", f.takeChanges(), "")
	p.run("down", "-v", "--yes")
	equal(t, "buckets", p.bucketsOf(admin), raced)
	equal(t, "their object", objectIn(t, admin, raced, "k"), "theirs")
}
