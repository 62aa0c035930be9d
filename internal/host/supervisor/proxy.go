package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
)

// Hooks, checks and providers are the daemon's children. Where the daemon cannot give them the attributes of their stack's
// `up`, its child is only a proxy: that hands its streams to the supervisor, which runs the program in its place.

// ProxyCommand is the first argument with which tutti is such a proxy.
const ProxyCommand = "supervisor-proxy"

// unowned marks what belongs to no instance, and so is not ended with the last one.
const unowned = "@"

// Prepare has a command run with the attributes that its environment carries, if it carries any.
func (c Client) Prepare(command *exec.Cmd) {
	wanted, carried := proc.Env(command.Env).Attrs()
	if !carried || command.Err != nil {
		return
	}
	own := proc.OwnAttrs()
	if !own.CanGive(wanted) {
		if supervisors, runs := c.Attrs(); runs && supervisors.CanGive(wanted) {
			command.Path, command.Args = background.Executable(), append([]string{"tutti", ProxyCommand, c.Dir, command.Path}, command.Args...)
			return
		}
	}
	if command.Env = proc.Env(command.Env).WithoutAttrs(); !own.Equal(wanted) {
		command.Path, command.Args = background.Executable(), wanted.Args(command.Path, command.Args, false)
	}
}

type execRequest struct {
	Path string   `json:"path"`
	Args []string `json:"args"`
	Dir  string   `json:"dir"`
	Env  proc.Env `json:"env"`
}

type execResult struct {
	Code  int    `json:"code"`
	Error string `json:"error,omitempty"`
}

// Proxy is the proxy's main function. It takes the supervisor's folder, the program's path and its arguments.
func Proxy(args []string) int {
	result, err := askToExec(args)
	if err != nil {
		result.Error = "the supervisor cannot run it: " + err.Error()
	}
	if result.Error != "" {
		fmt.Fprintln(os.Stderr, result.Error)
		return 127
	}
	return result.Code
}

func askToExec(args []string) (result execResult, err error) {
	dir, err := syscall.Getwd()
	if err != nil || len(args) < 3 {
		return result, errors.Join(err, errors.New("it has no folder or program"))
	}
	conn, err := process(args[0]).Dial(context.Background())
	if err != nil {
		return result, err
	}
	defer conn.Close()
	body, _ := json.Marshal(execRequest{Path: args[1], Args: args[2:], Dir: dir, Env: os.Environ()}) // plain data always marshals
	request, _ := http.NewRequest(http.MethodPost, "http://tutti/v1/exec", bytes.NewReader(body))    // the address is well formed
	if err := request.Write(conn); err != nil {
		return result, err
	}
	// Descriptors that came before this byte would be lost in the HTTP server's reads.
	turn := []byte{0}
	if _, err := io.ReadFull(conn, turn); err != nil {
		return result, err
	}
	if _, _, err := conn.(*net.UnixConn).WriteMsgUnix(turn, syscall.UnixRights(0, 1, 2), nil); err != nil {
		return result, err
	}
	err = json.NewDecoder(conn).Decode(&result)
	return result, err
}

func (s *supervisor) serveExec(w http.ResponseWriter, r *http.Request) {
	var request execRequest
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &request)
	}
	if err != nil {
		background.Fail(w, r, err)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	var result execResult
	if result.Code, err = s.exec(conn.(*net.UnixConn), request); err != nil {
		result.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(result) // a proxy that was killed needs no answer
}

// exec runs a program until it ends, or its proxy does.
func (s *supervisor) exec(proxy *net.UnixConn, request execRequest) (int, error) {
	streams, err := receiveStreams(proxy)
	var started child
	if request.Env.Get(Marker) == "" {
		request.Env = request.Env.With(Marker + "=" + unowned)
	}
	if err == nil {
		started, err = s.children.spawn(request.Path, request.Args, request.Dir, request.Env, streams, false)
	}
	for _, stream := range streams {
		syscall.Close(int(stream))
	}
	if err != nil {
		return 0, err
	}
	defer s.finishRun()
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = io.Copy(io.Discard, proxy) // it sends no more, so this is a wait for its end
	}()
	for {
		select {
		case status := <-started.exit:
			return proc.ExitCode(status), nil
		case <-gone:
			_, gone = syscall.Kill(-started.PID, syscall.SIGKILL), nil // it may have just ended
		}
	}
}

// receiveStreams returns those that came, even with an error.
func receiveStreams(proxy *net.UnixConn) (streams []uintptr, err error) {
	const count, size = 3, 4
	turn, control := []byte{0}, make([]byte, syscall.CmsgSpace(count*size))
	if _, err := proxy.Write(turn); err != nil {
		return nil, err
	}
	_, length, _, _, err := proxy.ReadMsgUnix(turn, control)
	messages, _ := syscall.ParseSocketControlMessage(control[:max(0, length)]) // the count tells
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message) // as above
		for _, descriptor := range descriptors {
			streams = append(streams, uintptr(descriptor))
		}
	}
	if err == nil && len(streams) != count {
		err = syscall.EMFILE
	}
	return streams, err
}
