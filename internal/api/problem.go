package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"

	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/source/catalog"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// The types of problem that a client tells apart.
const (
	problemInvalid     = "tutti:invalid"
	problemNoService   = "tutti:unknown-service"
	problemNoInstance  = "tutti:no-instance"
	problemRefused     = "tutti:refused"
	problemUnreachable = "tutti:unreachable"
	problemInputs      = "tutti:inputs"
	problemName        = "tutti:name"
	problemConsent     = "tutti:consent"
	problemPlanChanged = "tutti:plan-changed"
)

func problemf(status int, format string, args ...any) *background.Problem {
	return &background.Problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func typed(kind string, status int, detail string, list any) *background.Problem {
	problem := &background.Problem{Type: kind, Status: status, Detail: detail}
	if list != nil {
		problem.Errors, _ = json.Marshal(list) // plain data always marshals
	}
	return problem
}

// flagFields holds the fields of a request that stand for the commands' flags.
var flagFields = map[string]string{"--yes": "yes", "-v": "volumes", "-p": "name", "--target": "target", "--profile": "profiles", "--index": "index"}

// flagOrQuotation finds a flag, and passes over what is quoted: a command, a value, or a line of the file.
var flagOrQuotation = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("`[^`]*`|\"[^\"]*\"|\\| .*| --?[a-z-]+") })

// inFields rewords a hint for a caller on the port, who has no flags.
func inFields(detail string) string {
	return flagOrQuotation().ReplaceAllStringFunc(detail, func(found string) string {
		if field := flagFields[found[1:]]; field != "" {
			return " `" + field + "`"
		}
		return found
	})
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func toProblem(err error) *background.Problem {
	if problem, ok := errors.AsType[*background.Problem](err); ok {
		return new(*problem)
	}
	if refused, ok := errors.AsType[*core.RefusedError](err); ok {
		return typed(problemRefused, http.StatusUnprocessableEntity, err.Error(), refused.Notices)
	}
	if invalid, ok := errors.AsType[*stack.InputError](err); ok && invalid.Refused != nil {
		return typed(problemRefused, http.StatusUnprocessableEntity, err.Error(), invalid.Refused)
	}
	if invalid, ok := errors.AsType[*catalog.InputsError](err); ok {
		return typed(problemInputs, http.StatusUnprocessableEntity, err.Error(), invalid.Errors)
	}
	if lacking, ok := errors.AsType[*intent.ConsentError](err); ok {
		return typed(problemConsent, http.StatusUnprocessableEntity, err.Error(), []intent.Consent{lacking.Consent})
	}
	switch {
	case errors.Is(err, intent.ErrPlanChanged):
		return typed(problemPlanChanged, http.StatusConflict, err.Error(), nil)
	case is[*catalog.NameError](err):
		return typed(problemName, http.StatusUnprocessableEntity, err.Error(), nil)
	case is[*core.UnknownServiceError](err):
		return typed(problemNoService, http.StatusNotFound, err.Error(), nil)
	case is[core.NoInstanceError](err):
		return typed(problemNoInstance, http.StatusConflict, err.Error(), nil)
	case errors.Is(err, core.ErrNoOperation), errors.Is(err, core.ErrNoStack), is[*catalog.UnknownAppError](err):
		return typed(problemInvalid, http.StatusNotFound, err.Error(), nil)
	case is[*stack.InputError](err):
		return typed(problemInvalid, http.StatusBadRequest, err.Error(), nil)
	case is[*stack.UnreachableError](err):
		return typed(problemUnreachable, http.StatusBadGateway, err.Error(), nil)
	}
	return problemf(http.StatusInternalServerError, "%v", err)
}

func fromProblem(err error) error {
	problem, ok := errors.AsType[*background.Problem](err)
	if !ok {
		return err
	}
	refused := &core.RefusedError{}
	switch {
	case problem.Type == problemRefused && json.Unmarshal(problem.Errors, &refused.Notices) == nil:
		return refused
	case problem.Type == problemNoService:
		return &core.UnknownServiceError{InputError: stack.InputError{Message: problem.Detail}}
	case problem.Type == problemInvalid:
		return &stack.InputError{Message: problem.Detail}
	case problem.Type == problemUnreachable:
		return &stack.UnreachableError{Message: problem.Detail}
	}
	return err
}
