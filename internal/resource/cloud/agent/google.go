package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
)

const (
	credentialsVariable = "GOOGLE_APPLICATION_CREDENTIALS"
	emulatorVariable    = "STORAGE_EMULATOR_HOST"
	defaultGCSRegion    = "us-central1"
	// storageScope is not Cloud Storage's own, with which a key could not act as another service account.
	storageScope = "https://www.googleapis.com/auth/cloud-platform"
)

var googleCloud = vendor{"Google Cloud", "run `gcloud auth application-default login`, or set " + credentialsVariable}

func openGCS(where stack.CloudSettings) (storage, error) {
	at := cloud.Site{Cloud: stack.GCP, Account: where.Project, Region: strings.ToLower(cmp.Or(where.Region, defaultGCSRegion)), Endpoint: "https://storage.googleapis.com"}
	if emulator := os.Getenv(emulatorVariable); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		address, err := url.Parse(emulator)
		if err != nil || address.Host == "" {
			return nil, &cloud.Error{Reason: emulatorVariable + " holds no address", Next: "write it as in http://127.0.0.1:4443, or unset it"}
		}
		at.Endpoint, at.Custom = address.Scheme+"://"+address.Host, true
	}
	return &gcsStorage{at: at}, nil
}

// logIn finds the user's application default credentials, and the project to use them in.
func (g *gcsStorage) logIn(ctx context.Context) error {
	// The tokens outlast a cancellation, as the making of a bucket does.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Timeout: callTimeout})
	credentials, err := googleCredentials(ctx, !g.at.Custom && !strings.EqualFold(os.Getenv("NO_GCE_CHECK"), "true"))
	if err != nil {
		return err
	}
	tokens := oauth2.ReuseTokenSource(nil, credentials.TokenSource)
	if _, err := tokens.Token(); err != nil {
		return tokenError(err)
	}
	var file struct {
		QuotaProject string `json:"quota_project_id"`
	}
	_ = json.Unmarshal(credentials.JSON, &file) // not all credentials come from a file
	g.at.Account = cmp.Or(g.at.Account, os.Getenv("GOOGLE_CLOUD_PROJECT"), os.Getenv("CLOUDSDK_CORE_PROJECT"), credentials.ProjectID, gcloudProject(), file.QuotaProject)
	if g.at.Account == "" {
		return &cloud.Error{Reason: "your Google Cloud credentials name no project", Next: "set the option `project` or GOOGLE_CLOUD_PROJECT, or run `gcloud config set project`"}
	}
	g.client = oauth2.NewClient(ctx, tokens)
	return nil
}

func gcloudFile(path ...string) string {
	home, _ := os.UserHomeDir() // without one, there is no such file
	return filepath.Join(cmp.Or(os.Getenv("CLOUDSDK_CONFIG"), filepath.Join(home, ".config", "gcloud")), filepath.Join(path...))
}

// googleCredentials reads the file itself, since the library knows neither CLOUDSDK_CONFIG nor a way to leave the
// metadata server alone.
func googleCredentials(ctx context.Context, askMetadata bool) (*google.Credentials, error) {
	if token := cmp.Or(os.Getenv("CLOUDSDK_AUTH_ACCESS_TOKEN"), os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN")); token != "" {
		return &google.Credentials{TokenSource: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}, nil
	}
	named := os.Getenv(credentialsVariable)
	path := cmp.Or(named, gcloudFile("application_default_credentials.json"))
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && named == "":
		if askMetadata {
			if credentials, err := google.FindDefaultCredentials(ctx, storageScope); err == nil {
				return credentials, nil
			}
		}
		return nil, googleCloud.missing("")
	case err != nil && strings.Contains(named, "{"): // which must not be shown
		return nil, googleCloud.missing(credentialsVariable + " takes the path of a file, not its content")
	case err != nil:
		return nil, googleCloud.missing(err.Error())
	}
	var file struct{ Type google.CredentialsType }
	if json.Unmarshal(data, &file) != nil || file.Type == "" {
		return nil, googleCloud.missing(path + " is no JSON file of Google's with a type")
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, data, file.Type, storageScope)
	if err != nil {
		return nil, googleCloud.missing(path + " cannot be used, " + err.Error())
	}
	return credentials, nil
}

var coreProject = regexp.MustCompile(`(?m)^\[core\][^\[]*?^project\s*=\s*(\S+)`)

// gcloudProject returns the project of gcloud's active configuration, if there is one.
func gcloudProject() string {
	active, _ := os.ReadFile(gcloudFile("active_config"))
	name := cmp.Or(os.Getenv("CLOUDSDK_ACTIVE_CONFIG_NAME"), strings.TrimSpace(string(active)), "default")
	settings, _ := os.ReadFile(gcloudFile("configurations", "config_"+name))
	if match := coreProject.FindSubmatch(settings); match != nil {
		return string(match[1])
	}
	return ""
}

// tokenError words why credentials gave no token. Google answers invalid_grant for a login that has lapsed, and also,
// in words about the JWT or the account, for a key that it does not know.
func tokenError(err error) error {
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		if _, lost := errors.AsType[*url.Error](err); lost || strings.Contains(err.Error(), "cannot fetch token") {
			return googleCloud.unreachable(errors.New(strings.TrimPrefix(err.Error(), "oauth2: cannot fetch token: ")))
		}
		return googleCloud.rejected(err.Error())
	}
	var body struct {
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	_ = json.Unmarshal(refusal.Body, &body) // the status is left to go by
	switch why := cmp.Or(body.Description, body.Error, refusal.Response.Status); {
	case refusal.Response.StatusCode >= http.StatusInternalServerError:
		return googleCloud.failed("a token", why)
	case body.Error == "invalid_grant" && !strings.Contains(why, "JWT") && !strings.Contains(why, "account not found"):
		return googleCloud.expired(why)
	default:
		return googleCloud.rejected(why)
	}
}
