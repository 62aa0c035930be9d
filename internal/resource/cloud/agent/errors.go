package agent

import (
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/resource/cloud"
	"tutti/internal/secret"
	"tutti/internal/text"
)

// vendor words the errors that both clouds have.
type vendor struct {
	name string
	// logIn says how to get credentials.
	logIn string
}

func (v vendor) missing(why string) error {
	return &cloud.Error{Reason: "no " + v.name + " credentials were found" + aside(why), Next: v.logIn, Refused: true}
}

func (v vendor) expired(why string) error {
	return &cloud.Error{Reason: "your " + v.name + " credentials have expired" + aside(why), Next: "renew them: " + v.logIn, Refused: true}
}

func (v vendor) rejected(why string) error {
	return &cloud.Error{Reason: v.name + " does not accept your credentials" + aside(why), Next: "replace them: " + v.logIn, Refused: true}
}

func (v vendor) denied(permission, why string) error {
	return &cloud.Error{Reason: v.name + " denied the call that needs " + permission + aside(why), Next: "ask for that permission, or use credentials that have it", Refused: true}
}

func (v vendor) failed(permission, why string) error {
	return &cloud.Error{Reason: v.name + " failed the call for " + permission + aside(why), Next: tryAgain}
}

func (v vendor) unreachable(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return &cloud.Error{Reason: v.name + " cannot be reached" + aside(err.Error()), Next: "check the network, the region and any endpoint that your settings name"}
}

const tryAgain = "fix that, then run the same command again"

func asError(err error) *cloud.Error {
	if failure, ok := errors.AsType[*cloud.Error](err); ok {
		return failure
	}
	return &cloud.Error{Reason: shown(err.Error()), Next: tryAgain}
}

func aside(why string) string {
	if why == "" {
		return ""
	}
	return " (" + shown(why) + ")"
}

// shown makes others' words fit to be printed and stored.
func shown(s string) string {
	const longest = 600
	variables := types.NewMappingWithEquals(os.Environ())
	delete(variables, "PWD")
	delete(variables, credentialsVariable)
	s = secret.Values{}.WithVariables(variables).Hide(strings.Join(strings.Fields(s), " "))
	return text.Printable(strings.TrimSuffix(s[:min(len(s), longest)], "."))
}
