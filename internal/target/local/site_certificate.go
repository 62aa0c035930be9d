package local

import (
	"cmp"
	"time"

	"tutti/internal/host/gateway/certs"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// challengeCauses maps the problems of RFC 8555 that tell how the authority's own visit has ended.
var challengeCauses = map[string]stack.SiteCause{
	"dns": stack.DNSNowhere, "connection": stack.PortClosed, "incorrectResponse": stack.DNSElsewhere, "tls": stack.DNSElsewhere,
}

// certificateProblem returns nil for a certificate that is served, and with which nothing has gone wrong.
func certificateProblem(site stack.Site, status certs.Status, now time.Time) *stack.SiteProblem {
	problem, failure := &stack.SiteProblem{Cause: stack.BadCertificate, Site: site}, stack.Value(status.Failure)
	valid := status.State == certs.Ready && now.Before(status.NotAfter)
	if valid {
		problem.ValidUntil = status.NotAfter
	}
	problem.NextTry = failure.NextTry
	switch failure.Cause {
	case certs.Refused:
		cause, visited := challengeCauses[failure.Problem]
		problem.Cause, problem.ByAuthority, problem.Detail = cmp.Or(cause, stack.AuthorityRefused), visited, failure.Detail+" ("+failure.Problem+")"
	case certs.OrderFailed:
		problem.Cause, problem.Detail = stack.OrderFailed, failure.Detail
	case certs.BadFile:
		problem.Detail = failure.File + ": " + failure.Detail
	case certs.KeyMismatch:
		problem.Detail = failure.File + " is not its key"
	case certs.WrongName:
		problem.Detail = failure.File + " is for " + cmp.Or(text.List(failure.Names), "no host name")
	case certs.Expired:
		problem.Detail = failure.File + " expired at " + stack.DescribeMoment(failure.Time)
	case certs.NotYetValid:
		problem.Detail = failure.File + " holds only from " + stack.DescribeMoment(failure.Time)
	default:
		switch {
		case valid:
			return nil
		case status.State == certs.Ready:
			problem.Detail = "it expired at " + stack.DescribeMoment(status.NotAfter)
		case status.State == certs.Pending:
			problem.Cause = stack.OrderPending
		default:
			problem.Cause = stack.NotServed
		}
	}
	return problem
}
