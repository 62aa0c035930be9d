package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"tutti/internal/target/kube/cluster"
)

// tunnel is one connection to a port of a pod. Each has its own connection to the API server, since SPDY has no flow
// control here: one slow reader would stall all that shared it.
type tunnel struct {
	// Close ends what is sent.
	io.ReadWriteCloser
	// verdict returns, once the reading has ended, what the node has to say against it.
	verdict func() error
	release func()
}

func openTunnel(ctx context.Context, client *cluster.Client, pod string, port int) (*tunnel, error) {
	type result struct {
		tunnel *tunnel
		err    error
	}
	opened := make(chan result)
	go func() { // client-go's dialers take no context
		t, err := dialTunnel(client, pod, port)
		select {
		case opened <- result{t, err}:
		case <-ctx.Done():
			if err == nil {
				t.release()
			}
		}
	}()
	select {
	case r := <-opened:
		return r.tunnel, explain(client, "portforward", r.err)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func dialTunnel(client *cluster.Client, pod string, port int) (*tunnel, error) {
	connection, err := upgrade(client, pod)
	if err != nil {
		return nil, err
	}
	release := func() { _ = connection.Close() }
	var streams [2]httpstream.Stream
	for i, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if streams[i], err = connection.CreateStream(headers); err != nil {
			release()
			return nil, err
		}
	}
	verdict := make(chan error, 1)
	go func() {
		message, err := io.ReadAll(io.LimitReader(streams[0], 4<<10))
		if len(message) > 0 {
			err = errors.New(string(message))
		}
		verdict <- err
	}()
	return &tunnel{streams[1], func() error { return <-verdict }, release}, nil
}

func upgrade(client *cluster.Client, pod string) (httpstream.Connection, error) {
	config, address, err := subresource(client, pod, "portforward", nil)
	if err != nil {
		return nil, err
	}
	dialer, err := portforward.NewSPDYOverWebsocketDialerForStreamingWithLogger(klog.Logger{}, address, config)
	if err != nil {
		return nil, err
	}
	connection, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if !needsSPDY(err) {
		return connection, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	connection, _, err = spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address).Dial(portforward.PortForwardProtocolV1Name)
	return connection, err
}
