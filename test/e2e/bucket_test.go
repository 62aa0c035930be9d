package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

func TestLocalBucket(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  files: {provider: {type: bucket}}
		  app:
		    image: busybox
		    command: [sh, -c, 'nc files 8333 </dev/null && ! nc files 8888 </dev/null && echo "$$FILES_ENDPOINT $$FILES_URL $$FILES_REGION $$KEY"']
		    x-tutti: {job: always, environment: {KEY: "{{files.access_key_id}}"}}`)
	p.run("plan").says("create files", "create volume "+p.name+"_files-bucket")
	up, outputs := p.run("up", "-d"), p.environment("files")
	bucket, secret := outputs["FILES_BUCKET"], outputs["FILES_SECRET_ACCESS_KEY"]
	client := s3Client(outputs["FILES_ENDPOINT"], outputs["FILES_ACCESS_KEY_ID"], secret)
	putObject(t, client, bucket, "a/b.txt", "hello") // at the first try
	p.run("logs", "app").says("http://files:8333 s3://" + p.name + "-files us-east-1 tutti")
	equal(t, "with no key", statusOf(t, http.MethodGet, outputs["FILES_ENDPOINT"]+"/"+bucket+"/a/b.txt", ""), http.StatusForbidden)
	up.omits(secret)
	p.run("logs", "files").omits(secret)

	p.run("down").says("_files-bucket")
	p.run("up", "-d", "files")
	p.run("plan", "--exit-code", "files")
	equal(t, "the object after down", objectIn(t, client, bucket, "a/b.txt"), "hello")
	p.try("down", "-v").exits(2).says("the bucket of files holds objects", "--yes")
	equal(t, "the object after a refusal", objectIn(t, client, bucket, "a/b.txt"), "hello")
	p.run("down", "-v", "--yes")
	p.run("up", "-d", "files")
	p.run("down", "-v") // an empty one needs no --yes
	equal(t, "volumes", p.other("docker", "volume", "ls", "-q", "--filter", "name="+p.name), "")
}

// bucketFile has a bucket whose consumer writes down what it gets.
const bucketFile = `
	services:
	  files: {provider: {type: bucket, options: {%s}}}
	  app:
	    command: echo "$$FILES_BUCKET $$FILES_URL $$FILES_REGION $$FILES_ENDPOINT key=$${FILES_ACCESS_KEY_ID-none},$${KEY-none}" >got
	    x-tutti: {process: true, job: always, environment: {KEY: "{{files.access_key_id}}"}}
	%s`

func (p *project) withBucket(options string) *project {
	p.compose(fmt.Sprintf(bucketFile, options, ""))
	return p
}

// cloudBucket returns the name that the consumer has got, and checks the rest.
func (p *project) cloudBucket(scheme, region string, f *front) string {
	p.t.Helper()
	name, rest, _ := strings.Cut(p.awaitFile("got"), " ")
	equal(p.t, "the outputs", rest, fmt.Sprintf("%s://%s %s %s key=none,none", scheme, name, region, f.url))
	return name
}

func TestS3Buckets(t *testing.T) {
	t.Parallel()
	seaweed := startSeaweedFS(t)
	admin := s3Client(seaweed, adminKey, adminSecret)
	for name, test := range map[string]func(*testing.T, *project, *front, *s3.Client){
		"life": s3BucketsLife, "others' buckets": s3BucketsOfOthers, "faults": s3Faults, "targets": s3ByTarget, "kill": s3AfterAKill,
		"colleagues": s3WithColleagues, "drift": s3AfterDrift, "renamed": s3Renamed, "older server": s3OnAnOlderServer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := amazonFront(t, seaweed)
			test(t, newProject(t).useAWS(f), f, admin)
		})
	}
	t.Run("manual", func(t *testing.T) {
		t.Parallel()
		p, manual := newDockerProject(t).useAWS(amazonFront(t, seaweed)), readManual(t, "docs/reference/buckets.md", strings.NewReplacer())
		p.write("compose.yaml", manual.next("type: bucket"))
		var printed string
		for line := range strings.Lines(manual.next("--target real up")) {
			command, _, _ := strings.Cut(line, "#")
			p.run(strings.Fields(command)[1:]...)
			printed += p.run("logs", "app").stdout
		}
		contains(t, "what app has printed", printed, "s3://"+p.name+"-files at http://files:8333, key tutti", "s3://"+p.bucketsOf(admin)+" at", "key none")
		p.run("plan").says("it leaves the cloud")
		p.run("down", "-v")
		equal(t, "buckets and volumes", p.bucketsOf(admin)+p.other("docker", "volume", "ls", "-q", "--filter", "name="+p.name), "")
	})
	t.Run("container", func(t *testing.T) {
		t.Parallel()
		f := amazonFront(t, seaweed)
		p := newDockerProject(t).useAWS(f).with("AWS_ACCESS_KEY_ID="+adminKey, "AWS_SECRET_ACCESS_KEY="+adminSecret)
		p.compose(`
			services:
			  files: {provider: {type: bucket, options: {cloud: aws}}}
			  plain: {image: busybox, command: [env], depends_on: [files], x-tutti: {job: always}}
			  asks: {image: busybox, command: [cat, /aws/credentials], volumes: ["~/.aws:/aws:ro"], depends_on: [files], x-tutti: {job: always}}`)
		p.run("up", "-d")
		p.run("logs", "plain").says("FILES_URL=s3://"+p.bucketsOf(admin)).omits(adminKey, adminSecret)
		p.run("logs", "asks").says(adminSecret)
		p.storesNone(adminKey, adminSecret)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		f := amazonFront(t, seaweed)
		bucketsOnACluster(t, newClusterProject(t).useAWS(f).with("TUTTI_TARGET=kubernetes"), admin)
	})
}

func s3BucketsLife(t *testing.T, p *project, f *front, admin *s3.Client) {
	// The daemon starts with other settings than the commands that follow.
	p.withBucket("cloud: aws").with("AWS_PROFILE=reader", "AWS_REGION=ap-south-1").run("plan").says("region ap-south-1")
	p.run("plan").says("create files: a private S3 bucket "+p.name+"-files-", "the AWS account "+awsAccount, "region us-east-1")
	p.write("user/.aws/config", "[default]\nregion = eu-west-1\n")
	planned := p.run("plan").says("region eu-west-1")
	equal(t, "what plans have changed", f.takeChanges(), "")

	p.run("up", "-d").says(awsAccount)
	bucket := p.cloudBucket("s3", "eu-west-1", f)
	planned.says(bucket)
	contains(t, "the calls", f.takeChanges(), "<LocationConstraint>eu-west-1<", "<Tags><Tag>", "<RestrictPublicBuckets>true<")
	tagging, err := admin.GetBucketTagging(t.Context(), &s3.GetBucketTaggingInput{Bucket: &bucket})
	must(t, err)
	tags := map[string]string{}
	for _, tag := range tagging.TagSet {
		tags[*tag.Key] = *tag.Value
	}
	equal(t, "the length of the maker's digest", len(tags["tutti-maker"]), 10)
	delete(tags, "tutti-maker")
	equal(t, "tags", fmt.Sprint(tags), "map[tutti-place:local tutti-service:files tutti-stack:"+p.name+"]")
	putObject(t, admin, bucket, "old", "kept")
	equal(t, "with no key", statusOf(t, http.MethodGet, f.url+"/"+bucket+"/old", ""), http.StatusForbidden)
	p.run("plan", "--exit-code", "files")
	p.withBucket("cloud: aws, region: us-west-2").try("up", "-d").exits(1).says("cannot move")
	p.withBucket("cloud: aws").run("down").says("Kept the data of files")
	p.storesNone(adminKey, adminSecret)

	// With its state lost, tutti finds the bucket by its name and its tags.
	p.run("daemon", "stop")
	must(t, os.RemoveAll(p.home))
	p.run("plan").says("it has the S3 bucket " + bucket)
	p.run("up", "-d")
	equal(t, "buckets", p.bucketsOf(admin), bucket)

	_, err = admin.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{Bucket: &bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled}})
	must(t, err)
	putObject(t, admin, bucket, "<new> & odd", "1")
	putObject(t, admin, bucket, "<new> & odd", "2")
	p.run("down", "-v", "--dry-run").says("the S3 bucket "+bucket, awsAccount, "deleted with all its objects")
	equal(t, "needs_yes", decode[struct {
		NeedsYes bool `json:"needs_yes"`
	}](p.run("down", "-v", "--dry-run", "--json")).NeedsYes, true)
	p.try("down", "-v").exits(2).says(bucket, "holds objects", "--yes")
	equal(t, "the object", objectIn(t, admin, bucket, "old"), "kept")
	equal(t, "the stack", p.service("files").State, "ready")
	p.run("down", "-v", "--yes")
	equal(t, "buckets after down -v", p.bucketsOf(admin), "")

	p.run("up", "--no-start")
	p.run("start", "--dry-run").says("a private S3 bucket " + bucket)
	equal(t, "buckets before the start", p.bucketsOf(admin), "")
	p.with("AWS_ACCESS_KEY_ID="+adminKey, "AWS_SECRET_ACCESS_KEY="+adminSecret).run("start")
	p.storesNone(adminKey, adminSecret)
	p.run("down", "-v", "--dry-run").says(bucket, "is empty").omits("--yes")
	p.run("down", "-v") // an empty one needs no --yes
	equal(t, "buckets at the end", p.bucketsOf(admin), "")
}

func s3BucketsOfOthers(t *testing.T, p *project, f *front, admin *s3.Client) {
	byHand, ours := p.name+"-by-hand", p.name+"-ours"
	_, err := admin.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &byHand})
	must(t, err)
	p.withBucket("cloud: aws, name: " + byHand)
	p.try("plan").exits(1).says("is taken by a bucket that tutti did not create")
	p.try("up", "-d").exits(1).says("is taken by a bucket that tutti did not create", "option `name`")
	p.run("down", "-v", "--yes")
	equal(t, "changes", f.takeChanges(), "")

	p.withBucket("cloud: aws, name: "+ours).run("up", "-d")
	f.takeChanges()
	other := p.sibling().withBucket("cloud: aws, name: " + ours)
	other.try("up", "-d").exits(1).says("is taken by the stack " + p.name)
	other.run("down", "-v", "--yes")

	// Someone puts a bucket of their own in its place.
	_, err = admin.DeleteBucket(t.Context(), &s3.DeleteBucketInput{Bucket: &ours})
	must(t, err)
	_, err = admin.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &ours})
	must(t, err)
	p.run("down", "-v", "--dry-run").says("left as it is")
	p.run("down", "-v", "--yes").says("left as it is")
	equal(t, "changes", f.takeChanges(), "")
	equal(t, "buckets", p.bucketsOf(admin), byHand+" "+ours)

	// Amazon hides another account's bucket, and tells only its creator that the name is in use.
	f.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case !strings.HasPrefix(r.URL.Path, "/popular"):
			return false
		case r.Method == http.MethodGet:
			http.Error(w, s3Error("AccessDenied"), http.StatusForbidden)
		default:
			http.Error(w, s3Error("BucketAlreadyExists"), http.StatusConflict)
		}
		return true
	})
	p.withBucket("cloud: aws, name: popular").run("plan").says("may be taken")
	p.try("up", "-d").exits(1).says("popular is taken by another account")
	p.run("down", "-v")
}

func s3Error(code string) string {
	return "<Error><Code>" + code + "</Code><Message>So says the front.</Message></Error>"
}

func s3Faults(t *testing.T, p *project, f *front, admin *s3.Client) {
	p.withBucket("cloud: aws")
	p.with("HOME="+p.path("nobody")).try("up", "-d").exits(1).says("no AWS credentials were found", "aws configure")
	p.with("AWS_PROFILE=typo").try("plan").exits(1).says("no AWS credentials were found", "no profile typo")
	p.with("AWS_ACCESS_KEY_ID="+adminKey, "AWS_SECRET_ACCESS_KEY=mistyped").try("plan").exits(1).says("does not accept your credentials").omits("mistyped")
	p.write("user/.aws/config", `[profile stale]
credential_process = echo '{"Version": 1, "AccessKeyId": "A", "SecretAccessKey": "printed", "Expiration": "2001-01-01T00:00:00Z"}'
[profile broken]
credential_process = echo printed
[profile sso]
sso_start_url = `+f.url+`
sso_region = us-east-1
sso_account_id = 1
sso_role_name = role
`)
	p.with("AWS_PROFILE=stale").try("plan").exits(1).says("credentials have expired")
	p.with("AWS_PROFILE=broken").try("plan").exits(1).says("credential_process").omits("printed")
	p.with("AWS_PROFILE=sso").try("plan").exits(1).says("has not logged in", "aws sso login")
	f.refuse("", "", http.StatusForbidden, "<ErrorResponse>"+s3Error("ExpiredToken")+"</ErrorResponse>")
	p.try("up", "-d").exits(1).says("your AWS credentials have expired")
	f.answerWith(nil)
	p.with("AWS_PROFILE=reader").try("up", "-d").exits(1).says("denied", "s3:CreateBucket")
	f.refuse(http.MethodPut, "tagging", http.StatusForbidden, s3Error("AccessDenied"))
	p.try("up", "-d").exits(1).says("denied", "s3:PutBucketTagging")
	equal(t, "buckets after the faults", p.bucketsOf(admin), "")
	equal(t, "the consumer has run", p.exists("got"), false)

	// A bucket that cannot be deleted now is remembered.
	f.answerWith(nil)
	p.run("up", "-d")
	p.with("AWS_PROFILE=reader").try("down", "-v").exits(1).says("denied", "s3:DeleteBucket")
	p.with("HOME="+p.path("nobody")).try("down", "-v").exits(1).says("no AWS credentials were found", "aws configure")
	p.with("AWS_ENDPOINT_URL_S3="+amazonFront(t, f.url).url).try("down", "-v").exits(1).says("but your settings lead to")
	p.run("down", "-v")
	equal(t, "buckets at the end", p.bucketsOf(admin), "")
}

func s3ByTarget(t *testing.T, p *project, f *front, admin *s3.Client) {
	p.compose(fmt.Sprintf(bucketFile, "", `x-tutti: {targets: {real: {type: local, cloud: aws, region: eu-north-1}, local: {cloud: "${CLOUD:-local}"}}}`))
	p.run("config", "--images").says("seaweedfs")
	p.with("CLOUD=aws").run("plan").says(awsAccount, "us-east-1")
	p.with("CLOUD=azure").try("plan").exits(2).says("compose.yaml:", "azure")
	p.run("--target", "real", "up", "-d")
	equal(t, "buckets", p.bucketsOf(admin), p.cloudBucket("s3", "eu-north-1", f))

	user := p.sibling()
	user.compose("services: {app: {command: 'true', x-tutti: {process: true, environment: {U: '{{theirs.url}}'}}}}\nx-tutti: {uses: {theirs: {path: ../" + p.name + ", service: files}}}")
	p.run("down", "-v")
	user.with("CLOUD=aws").run("plan").says("the stack "+p.name+" creates a private S3 bucket", awsAccount)
	p.run("--target", "real", "up", "-d")

	// A server with no STS is known by its buckets' owner.
	p.compose(fmt.Sprintf(bucketFile, "cloud: aws, name: "+p.name+"-second", ""))
	f.refuse(http.MethodPost, "", http.StatusNotImplemented, s3Error("NotImplemented"))
	p.run("up", "-d").says("the AWS account admin", "is not moved")
	f.answerWith(nil)
	p.run("down", "-v")
	equal(t, "buckets at the end", p.bucketsOf(admin), "")
}

func s3AfterAKill(t *testing.T, p *project, f *front, admin *s3.Client) {
	reached, release := make(chan struct{}, 1), make(chan struct{})
	f.answerWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && r.URL.Query().Has("tagging") {
			reached <- struct{}{}
			<-release
		}
		return false
	})
	up := p.withBucket("cloud: aws").start("up", "-d")
	select {
	case <-reached:
	case <-up.done:
		t.Fatal(up.wait())
	}
	daemon := p.daemonPID()
	killOutright(t, up.Process.Pid)
	killOutright(t, daemon)
	f.answerWith(nil)
	close(release)
	bucket := p.bucketsOf(admin)
	eventually(t, func() error {
		_, err := admin.GetBucketTagging(t.Context(), &s3.GetBucketTaggingInput{Bucket: &bucket})
		return err
	})
	p.run("down", "-v")
	equal(t, "buckets", p.bucketsOf(admin), "")
}

func bucketsOnACluster(t *testing.T, p *project, admin *s3.Client) {
	t.Cleanup(p.logCluster)
	p.compose(fmt.Sprintf(`
		services:
		  near: {provider: {type: bucket}}
		  far: {provider: {type: bucket, options: {cloud: aws}}}
		  app:
		    image: busybox
		    command: [sh, -c, 'until nc near 8333 </dev/null; do sleep 0.1; done; env']
		    depends_on: [near]
		    x-tutti: {job: always, environment: {THERE: "{{far.url}}/x", NO_KEY: "{{far.secret_access_key}}"}}
		x-tutti: {targets: {kubernetes: {storage: {class: %s}}}}`, p.offerVolumes(1)))
	p.run("plan").says("create near", awsAccount)
	p.run("up", "-d")
	secret := p.kubectl("get", "secret/near-bucket-password", "--output=go-template={{.data.password | base64decode}}")
	far := p.bucketsOf(admin)
	p.run("logs", "app").says("NEAR_ENDPOINT=http://near:8333", "NEAR_SECRET_ACCESS_KEY="+secret, "THERE=s3://"+far+"/x", "FAR_REGION=us-east-1").omits("NO_KEY", adminSecret)
	near := s3Client("http://"+p.kubectl("get", "service/near", "--output=jsonpath={.spec.clusterIP}")+":8333", "tutti", secret)
	putObject(t, near, p.name+"-near", "k", "v")
	equal(t, "the object", objectIn(t, near, p.name+"-near", "k"), "v")

	mate := p.teammate()
	mate.run("plan", "--exit-code", "near", "far")
	putObject(t, admin, far, "k", "v")
	mate.try("down", "-v").exits(2).says("holds objects")
	mate.run("down", "-v", "--yes")
	equal(t, "buckets", p.bucketsOf(admin), "")
	equal(t, "what is left", p.objects("deploy,job,svc,secret,cm,pvc"), "")
}

func TestCloudStorageBuckets(t *testing.T) {
	t.Parallel()
	gcs := startFakeGCS(t)
	exists := func(t *testing.T, path string) bool {
		return statusOf(t, http.MethodGet, gcs+"/storage/v1/b/"+path, "") == http.StatusOK
	}
	t.Run("life", func(t *testing.T) {
		t.Parallel()
		f := googleFront(t, gcs)
		p := newProject(t).useGoogle(f).withBucket("cloud: gcp")
		p.write("key.json", serviceAccountKey(t, f))
		p.with("GOOGLE_APPLICATION_CREDENTIALS=key.json").run("plan").says("the Google Cloud project robots-project")
		p.run("plan").says("create files: a private Cloud Storage bucket", "the Google Cloud project adas-project", "region us-central1")
		equal(t, "what plans have changed", f.takeChanges(), "")
		p.run("up", "-d")
		bucket := p.cloudBucket("gs", "us-central1", f)
		contains(t, "the calls", f.takeChanges(), "POST /storage/v1/b?project=adas-project", `"location":"us-central1"`, `"tutti-stack":"`+p.name+`"`,
			`"publicAccessPrevention":"enforced"`, `"uniformBucketLevelAccess":{"enabled":true}`)
		p.run("up", "-d", "--force-recreate", "files")
		equal(t, "what creating twice has changed", f.takeChanges(), "")
		p.storesNone(googleToken, "refresh-token-of-the-test")

		equal(t, "upload", statusOf(t, http.MethodPost, gcs+"/upload/storage/v1/b/"+bucket+"/o?uploadType=media&name=a%2Fb%20%3F", "hello"), http.StatusOK)
		p.try("down", "-v").exits(2).says(bucket, "holds objects", "--yes")
		equal(t, "the object is there", exists(t, bucket+"/o/a%2Fb%20%3F"), true)
		p.run("down", "-v", "--yes")
		equal(t, "the bucket is there", exists(t, bucket), false)

		p.withBucket("cloud: gcp, project: named, region: europe-west1").run("up", "-d")
		bucket = p.cloudBucket("gs", "europe-west1", f)
		contains(t, "the calls", f.takeChanges(), "?project=named", `"location":"europe-west1"`)
		p.run("down", "-v")
		equal(t, "the empty bucket is there", exists(t, bucket), false)
	})
	t.Run("faults", func(t *testing.T) {
		t.Parallel()
		f := googleFront(t, gcs)
		p := newProject(t).useGoogle(f).withBucket("cloud: gcp")
		p.with("HOME="+p.path("nobody")).try("up", "-d").exits(1).says("no Google Cloud credentials were found", "gcloud auth application-default login")
		p.with("CLOUDSDK_ACTIVE_CONFIG_NAME=empty").try("plan").exits(1).says("name no project")
		p.with("CLOUDSDK_AUTH_ACCESS_TOKEN=old").try("plan").exits(1).says("credentials have expired")
		f.refuse("", "/token", http.StatusBadRequest, `{"error": "invalid_grant", "error_description": "Token has been expired or revoked."}`)
		p.try("up", "-d").exits(1).says("your Google Cloud credentials have expired")
		f.refuse("", "/token", http.StatusBadRequest, `{"error": "invalid_grant", "error_description": "Invalid JWT Signature."}`)
		p.try("plan").exits(1).says("does not accept your credentials")
		f.refuse(http.MethodPost, "/b?", http.StatusForbidden, `{"error": {"message": "No billing.", "errors": [{"reason": "accountDisabled"}]}}`)
		p.try("up", "-d").exits(1).says("No billing").omits("ask for that permission")
		f.refuse(http.MethodPost, "/b?", http.StatusForbidden, `{"error": {"code": 403, "message": "Ada may not."}}`)
		p.try("up", "-d").exits(1).says("denied", "storage.buckets.create", "Ada may not")

		// What Google has refused binds no later try.
		f.refuse(http.MethodPost, "/b?", http.StatusBadRequest, `{"error": {"code": 400, "message": "The specified location constraint is not valid."}}`)
		p.withBucket("cloud: gcp, region: europe-west").with("GOOGLE_CLOUD_PROJECT=typo").try("up", "-d").exits(1).says("location constraint")
		f.answerWith(nil)
		p.withBucket("cloud: gcp, region: europe-west1").run("plan").says("adas-project", "region europe-west1")

		equal(t, "create", statusOf(t, http.MethodPost, gcs+"/storage/v1/b?project=x", `{"name": "`+p.name+`"}`), http.StatusOK)
		p.withBucket("cloud: gcp, name: "+p.name).try("up", "-d").exits(1).says("is taken by a bucket that tutti did not create")
		p.run("down", "-v", "--yes")
		equal(t, "changes", f.takeChanges(), "")
	})
}
