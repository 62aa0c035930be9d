package resource

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// Bucket is the built-in type for object storage.
const Bucket = "bucket"

const (
	// bucketImage has a fixed version, since the server's flags change between releases.
	bucketImage = "chrislusf/seaweedfs:4.18"
	// DefaultS3Region is the one that S3's clients and servers assume.
	DefaultS3Region = "us-east-1"

	accessKeyOutput = "access_key_id"
	secretKeyOutput = "secret_access_key"
	longestBucket   = 63
)

const bucketOptions = `{"additionalProperties": false, "properties": {
	"cloud": {"type": "string", "enum": ["aws", "gcp", "local", ""]}, "name": {"type": "string"}, "region": {"type": "string"},
	"profile": {"type": "string"}, "project": {"type": "string"}, "image": {"type": "string", "minLength": 1}}}`

var bucketOutputs = []string{accessKeyOutput, "bucket", "endpoint", "region", secretKeyOutput, "url"}

var bucketServer = server{
	port: 8333, data: "/data", user: "tutti", passwordVariable: "S3_SECRET_KEY", configure: configureBucket,
	// The bucket is there, a volume server has joined to take its objects, and the S3 gateway answers.
	check: []string{"CMD-SHELL", `get() { wget -q -Y off -O - "http://127.0.0.1:$1"; }; ` +
		`get "8888/buckets/$S3_BUCKET/?limit=1" >/dev/null && get 9333/dir/status | grep -q PublicUrl && get 8333/healthz`},
}

// Only the S3 gateway asks for credentials, so the other parts stay on loopback. A bucket is a folder of the filer,
// which answers 409 if it has that already. The image's entrypoint drops root's rights. The gateway's gRPC port,
// which would take new keys from anyone, cannot be turned off; with TLS and no certificate it answers no one.
const bucketScript = `until wget -q -Y off -O /dev/null --header Content-Type: --post-data '' "http://127.0.0.1:8888/buckets/$S3_BUCKET/" ||
  wget -q -Y off -O /dev/null "http://127.0.0.1:8888/buckets/$S3_BUCKET/?limit=1"; do sleep 0.2; done 2>/dev/null &
export WEED_GRPC_S3_CERT=/dev/null WEED_GRPC_S3_KEY=/dev/null WEED_GRPC_CA=/dev/null
export AWS_ACCESS_KEY_ID=tutti AWS_SECRET_ACCESS_KEY="$S3_SECRET_KEY"
exec $(command -v /entrypoint.sh || echo weed) server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false \
  -master.volumeSizeLimitMB=1024 -volume.max=1000 -volume.minFreeSpace=100MiB -volume.preStopSeconds=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 "$@"`

// HoldsObjects is a command for the local server that succeeds if any of its buckets has an entry. A folder counts,
// since only a walk could tell that it is empty.
var HoldsObjects = []string{"sh", "-c", `entries() { wget -q -Y off -O - --header 'Accept: application/json' "http://127.0.0.1:8888$1/?limit=$2" | grep -o '"FullPath":"[^"]*' | cut -d '"' -f 4; }
for bucket in $(entries /buckets 1000 | grep -v '^/buckets/\.'); do entries "$bucket" 2 | grep -qv '/\.uploads$' && exit; done; exit 1`}

func configureBucket(s *stack.Service) (needsVolume bool, err error) {
	c := &s.Compose
	if len(c.Entrypoint) > 0 || len(c.Command) > 0 && !strings.HasPrefix(c.Command[0], "-") {
		return false, errors.New("it takes no entrypoint, and its command can only add options of `weed server`, as in `-s3.allowedOrigins=http://localhost:3000`")
	}
	c.Entrypoint = types.ShellCommand{"sh", "-c", bucketScript, "weed"}
	c.Environment["S3_BUCKET"] = new(s.Provider.Bucket.Name)
	// Asked to stop, the server spends 30 s calling its own master, which has gone first. It has written every
	// object before it answers, so there is nothing to wait for.
	c.StopGracePeriod = cmp.Or(c.StopGracePeriod, new(types.Duration(time.Second)))
	return true, nil
}

// BucketOutputs returns those that every bucket has.
func BucketOutputs(cloud stack.CloudName, name, endpoint, region string) map[string]string {
	scheme := "s3://"
	if cloud == stack.GCP {
		scheme = "gs://"
	}
	return map[string]string{"bucket": name, "endpoint": endpoint, "region": region, "url": scheme + name}
}

func (a Account) bucketOutputs(bucket *stack.Bucket, host string, port int) map[string]string {
	endpoint := "http://" + net.JoinHostPort(host, strconv.Itoa(port))
	outputs := BucketOutputs(stack.NoCloud, bucket.Name, endpoint, cmp.Or(bucket.Where.Region, DefaultS3Region))
	outputs[accessKeyOutput], outputs[secretKeyOutput] = a.User, a.Password
	return outputs
}

// Withholds reports whether an output is one of the credentials that a bucket lacks in a cloud, where tutti makes none.
func Withholds(spec *stack.Service, output string) bool {
	return spec.IsCloudBucket() && (output == accessKeyOutput || output == secretKeyOutput)
}

var (
	notInBucketName = regexp.MustCompile(`[^a-z0-9]+`)
	bucketName      = regexp.MustCompile(`^[a-z0-9]+(?:(?:-+|\.)[a-z0-9]+)*$`)
	regionName      = regexp.MustCompile(`^[a-zA-Z0-9-]*$`)
)

// BucketName makes one that every server takes. A suffix, of a few letters and digits, is kept whole.
func BucketName(project, service, suffix string) string {
	name := strings.Trim(notInBucketName.ReplaceAllString(strings.ToLower(project+"-"+service), "-"), "-")
	if len(name) < 3 {
		name = strings.TrimPrefix(name+"-bucket", "-")
	}
	if suffix != "" {
		suffix = "-" + suffix
	}
	return strings.TrimRight(name[:min(len(name), longestBucket-len(suffix))], "-") + suffix
}

// CheckBucketName holds a name against the rules that S3 and Cloud Storage share. Only the latter allows underscores.
func CheckBucketName(name string, cloud stack.CloudName) error {
	plain := name
	if cloud == stack.GCP {
		plain = strings.ReplaceAll(name, "_", "-")
	}
	if len(name) < 3 || len(name) > longestBucket || !bucketName.MatchString(plain) || net.ParseIP(name) != nil {
		return fmt.Errorf("%q cannot name a bucket; use 3 to 63 small letters, digits and hyphens, with no hyphen at either end", name)
	}
	return nil
}

// CheckRegion keeps out what would change the host name that a region becomes part of.
func CheckRegion(region string) error {
	if !regionName.MatchString(region) {
		return fmt.Errorf("%q is no region; write it as in eu-west-1 or europe-west1", region)
	}
	return nil
}
