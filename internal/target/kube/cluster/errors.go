package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// awayError is a server that cannot be asked for now.
type awayError struct {
	stack.UnreachableError
	throttled bool
	after     time.Duration
}

func (e *awayError) Unwrap() error { return &e.UnreachableError }

func (s *session) place() string {
	return fmt.Sprintf("the cluster at %s (context %s)", s.at.Server, s.at.Context)
}

func (s *session) away(cause string) *awayError {
	return &awayError{UnreachableError: stack.UnreachableError{Message: "cannot reach " + s.place() + ": " + text.OneLine(cause)}}
}

// Explain words an error of the connection, with the server's name.
func (c *Client) Explain(ctx context.Context, err error) error { return c.current().explain(ctx, err) }

func (s *session) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return unreachablef("cannot trust %s: %v; if the cluster has been made anew, fetch its kubeconfig again", s.place(), untrusted.Err)
	}
	switch message := err.Error(); {
	case strings.HasPrefix(message, "getting credentials: "):
		return unreachablef("cannot get credentials for %s: %s; log in again", s.place(), cmp.Or(s.pluginComplaint(ctx), text.OneLine(strings.TrimPrefix(message, "getting credentials: "))))
	case strings.Contains(message, "remote error: tls:"):
		return s.unauthorised()
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err
	}
	return s.away(strings.TrimPrefix(err.Error(), "connect: "))
}

// pluginComplaint runs the program that gives credentials once more, since its words went to the daemon's log.
func (s *session) pluginComplaint(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	plugin := s.config.ExecProvider
	command := exec.CommandContext(ctx, plugin.Command, plugin.Args...)
	command.WaitDelay = 100 * time.Millisecond
	for _, variable := range plugin.Env {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	command.Env = append(command.Env, fmt.Sprintf(`KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":%q,"spec":{"interactive":false}}`, plugin.APIVersion))
	_, err := command.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && len(failed.Stderr) > 0 {
		return plugin.Command + " says: " + text.OneLine(string(failed.Stderr))
	}
	return ""
}

func (s *session) unauthorised() error {
	why := "they have expired or are not valid (Unauthorized)"
	data := s.config.CertData
	if len(data) == 0 && s.config.CertFile != "" {
		data, _ = os.ReadFile(s.config.CertFile) // without it, the cause stays general
	}
	if block, _ := pem.Decode(data); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && time.Now().After(certificate.NotAfter) {
			why = "the client certificate expired on " + certificate.NotAfter.Format(time.DateOnly)
		}
	}
	return unreachablef("%s does not accept the credentials: %s; log in again, or fetch a new kubeconfig", s.place(), why)
}

// refusal turns an answer that is no success into an error, which k8s.io/apimachinery's predicates understand.
func (s *session) refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // a part of it will do
	var status metav1.Status
	isStatus := json.Unmarshal(body, &status) == nil && status.Kind == "Status"
	message := cmp.Or(status.Message, response.Status)
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized:
		return s.unauthorised()
	case code == http.StatusTooManyRequests:
		away := s.away("it is throttling requests")
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		away.throttled, away.after = true, min(time.Duration(seconds)*time.Second, 10*time.Second)
		return away
	case code >= http.StatusInternalServerError:
		return s.away(message)
	case !isStatus && code == http.StatusNotFound && isAddOn(response.Request.URL.Path):
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: int32(code), Reason: metav1.StatusReasonNotFound, Message: "the server does not know this kind"}}
	case !isStatus:
		return unreachablef("%s does not answer as Kubernetes does: %s", s.place(), response.Status)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// isAddOn reports whether a path is of a group that a cluster need not have. It answers for such a one in plain text.
func isAddOn(path string) bool {
	_, rest, _ := strings.Cut(path, "/apis/")
	group, _, _ := strings.Cut(rest, "/")
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}
