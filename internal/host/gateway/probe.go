package gateway

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"time"
)

// probeHeader carries a probe's question in a request, and the gateway's proof in the response.
const probeHeader = "Tutti-Probe"

// Probe tells who answered a request to a site's name. It holds for a minute, so get one for each attempt.
type Probe struct {
	Question string `json:"question"`
	// Proof is known only to this gateway, so a server that echoes the question cannot pass for it.
	Proof string `json:"proof"`
}

// Answerer is who answered a probe.
type Answerer string

// Those who may answer.
const (
	// ByBackend means that a backend of the route answered through this gateway, with whatever status.
	ByBackend Answerer = "backend"
	// ByRoute means that the request reached the route, but the gateway answered: with a redirect to HTTPS, or
	// with 502 or 503 for want of a backend.
	ByRoute Answerer = "route"
	// ByGateway means that this gateway has another route, or none, for that name and path.
	ByGateway Answerer = "gateway"
	// ByStranger means some other server.
	ByStranger Answerer = "stranger"
)

// Mark makes a request the probe. The backend does not see the mark, and the exchange is not recorded.
func (p Probe) Mark(request *http.Request) { request.Header.Set(probeHeader, p.Question) }

// Answerer reads the response to a marked request.
func (p Probe) Answerer(response *http.Response) Answerer {
	if who, proven := strings.CutPrefix(response.Header.Get(probeHeader), p.Proof+" "); proven && p.Proof != "" {
		return Answerer(who)
	}
	return ByStranger
}

const probeLife = time.Minute

// probes holds the askedProbe of each question that is still good.
type probes struct{ byQuestion sync.Map }

// askedProbe is the gateway's side of a probe. The zero value is that of an ordinary request.
type askedProbe struct {
	proof string
	owner Owner
	// astray is set if the request has reached another route.
	astray bool
}

func (p *probes) issue(owner Owner) Probe {
	probe := Probe{Question: rand.Text(), Proof: rand.Text()}
	p.byQuestion.Store(probe.Question, askedProbe{proof: probe.Proof, owner: owner})
	time.AfterFunc(probeLife, func() { p.byQuestion.Delete(probe.Question) })
	return probe
}

func (p *probes) of(r *http.Request) (asked askedProbe) {
	if question := r.Header[probeHeader]; question != nil {
		found, _ := p.byQuestion.Load(question[0])
		asked, _ = found.(askedProbe)
	}
	return asked
}

func (p askedProbe) isProbe() bool { return p.proof != "" }

func (p askedProbe) reaching(owner Owner) askedProbe {
	p.astray = owner != p.owner
	return p
}

func (p askedProbe) answer(header http.Header, who Answerer) {
	if p.astray {
		who = ByGateway
	}
	if p.isProbe() {
		header.Set(probeHeader, p.proof+" "+string(who))
	}
}
