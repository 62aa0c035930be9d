package local

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"tutti/internal/host/gateway"
	"tutti/internal/parallel"
	"tutti/internal/readiness"
	"tutti/internal/text"
)

const (
	lookUpTimeout = 5 * time.Second
	dialTimeout   = 3 * time.Second
	// mostAddresses bounds the requests of one check.
	mostAddresses = 8
)

func lookUp(ctx context.Context, host string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	return addresses[:min(len(addresses), mostAddresses)], err
}

// describeLookUp is "" for a name that plainly has no address.
func describeLookUp(err error) string {
	dns, ok := errors.AsType[*net.DNSError](err)
	switch {
	case !ok:
		return err.Error()
	case dns.IsNotFound:
		return ""
	}
	return "the resolver failed: " + dns.Err
}

// visitAll sends one request for the site to each address. It fails only if the gateway cannot be asked for a probe.
func (c siteCheck) visitAll(ctx context.Context, addresses []string, secure bool, limit time.Duration) ([]readiness.Visit, error) {
	p := c.routes.placement(c.service)
	probe, err := c.routes.gateway.Probe(ctx, p.routeName(c.service, p.keyOf(c.site)))
	if err != nil {
		return nil, err
	}
	visits := make([]readiness.Visit, len(addresses))
	return visits, parallel.Range(len(addresses), func(i int) error {
		visits[i] = c.visit(ctx, probe, addresses[i], secure, limit)
		return nil
	})
}

var answerers = map[gateway.Answerer]readiness.Answerer{gateway.ByBackend: readiness.Backend, gateway.ByRoute: readiness.Route, gateway.ByGateway: readiness.Gateway}

func (c siteCheck) visit(ctx context.Context, probe gateway.Probe, address string, secure bool, limit time.Duration) readiness.Visit {
	v, url := readiness.Visit{Address: address, Port: c.site.Listen.HTTPPort()}, c.site.Site.Plain().URL()
	if secure {
		v.Port, url = c.site.Listen.HTTPSPort(), c.site.URL()
	}
	conn, err := dial(ctx, address, v.Port)
	if err != nil {
		v.Here, v.Error = isOwnAddress(address), describeDial(err)
		v.Unroutable = errors.Is(err, syscall.ENETUNREACH) || errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)
		return v
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	v.By = readiness.Stranger
	if secure {
		// The certificate is verified once it is known whose it is, so that a stranger's is not blamed on the authority.
		secured := tls.Client(conn, &tls.Config{ServerName: c.site.Host, InsecureSkipVerify: true}) //nolint:gosec // see above
		if err := secured.HandshakeContext(ctx); err != nil {
			v.Error = "its handshake failed: " + text.OneLine(err.Error())
			return v
		}
		conn, v.Chain = secured, secured.ConnectionState().PeerCertificates
	}
	connected := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	transport := &http.Transport{DialContext: connected, DialTLSContext: connected, DisableKeepAlives: true, MaxResponseHeaderBytes: 256 << 10}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) // the site has been validated
	request.Header.Set("User-Agent", "tutti-probe")
	probe.Mark(request)
	response, err := transport.RoundTrip(request)
	switch {
	case err == nil:
		_ = response.Body.Close()
		v.By, v.Status = max(readiness.Stranger, answerers[probe.Answerer(response)]), response.StatusCode
	case ctx.Err() != nil && (isOwnAddress(address) || c.isOwnCertificate(v)): // the gateway is waiting for the service
		v.By, v.Error = readiness.Route, "no answer in "+text.Duration(limit)
	default:
		v.Error = text.OneLine(err.Error())
	}
	return v
}

func (c siteCheck) isOwnCertificate(v readiness.Visit) bool {
	return len(v.Chain) > 0 && slices.Equal(v.Chain[0].Raw, leafOf(c.knownCertificate(c.site.Host)))
}

func dial(ctx context.Context, address string, port int) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
}

func describeDial(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer in " + text.Duration(dialTimeout)
	}
	return describeNetworkError(err)
}

func isOpenAt(ctx context.Context, address string, port int) bool {
	conn, err := dial(ctx, address, port)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func isOwnAddress(address string) bool {
	ip := net.ParseIP(address)
	own, _ := net.InterfaceAddrs() // without them a closed port is only explained less well
	return ip.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}
