package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"tutti/internal/api"
	"tutti/internal/stack"
)

func (a *app) uiCommand() *cobra.Command {
	var (
		listen       string
		hosts        []string
		noOpen, stop bool
	)
	command := &cobra.Command{
		Use:   "ui",
		Short: "Open the dashboard",
		Long: `Turn on the dashboard and the HTTP API, print their address, and return.
They stay on, at the same address, until --stop. Whoever has the token can run programs as you.
With a server as the target, it brings that one's dashboard to this machine until Ctrl-C.`,
		Example: `  tutti ui
  tutti ui --json          the address and the token, for a script
  tutti ui --listen 7000   a port of your choice
  tutti ui --stop          close the port and forget the token`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.runConnected(func(ctx context.Context, _ []string) error {
			address, err := listenAddress(listen)
			if err := cmp.Or(err, a.checkMachine(), checkHosts(hosts), conflict("--stop", stop, "--listen or --host", listen != "" || hosts != nil)); err != nil {
				return err
			}
			if a.server != nil && hosts != nil {
				return stack.Invalidf("a server's dashboard answers only to localhost and addresses; leave out --host")
			} else if a.server != nil && !stop {
				return a.serverDashboard(ctx, address, !noOpen)
			} else if stop {
				return a.stopDashboard(ctx)
			}
			request := api.DashboardRequest{Shell: api.Shell{Env: os.Environ()}, Address: address, Hosts: hosts}
			if request.Connection, err = a.caller.Connection(); err != nil {
				a.console.warn("Compose projects are left out: " + err.Error())
				request.Connection = nil
			}
			dashboard, err := a.client.OpenDashboard(ctx, request)
			if err != nil {
				return err
			}
			return a.showDashboard(dashboard, !noOpen, "`tutti ui --stop`")
		}),
	}
	flags := command.Flags()
	flags.StringVar(&listen, "listen", "", "PORT, IP or IP:PORT to listen on (default: as before, or a free port of 127.0.0.1)")
	flags.StringArrayVar(&hosts, "host", nil, "a host name to answer to, beside localhost and addresses")
	flags.BoolVar(&noOpen, "no-open", false, "do not open a browser")
	flags.BoolVar(&stop, "stop", false, "close the port, and sign out every browser and script")
	return a.withJSON(command)
}

// listenAddress completes --listen. Only an address that is spelled out leaves loopback.
func listenAddress(given string) (string, error) {
	if given == "" {
		return "", nil
	}
	host, port, err := net.SplitHostPort(given)
	if _, notNumber := strconv.Atoi(given); notNumber == nil {
		host, port = "", given
	} else if err != nil {
		host, port = given, "0"
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	address, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil {
		return "", stack.Invalidf("--listen cannot be %q; give PORT, IP or IP:PORT, as in --listen 7000", given)
	}
	return address.String(), nil
}

func checkHosts(hosts []string) error {
	for _, host := range hosts {
		if !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`).MatchString(host) {
			return stack.Invalidf("--host cannot be %q; give a name with no port, as in --host box.example", host)
		}
	}
	return nil
}

func (a *app) stopDashboard(ctx context.Context) error {
	stopped, err := a.client.CloseDashboard(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(struct {
			Stopped bool `json:"stopped"`
		}{stopped})
	case stopped:
		a.console.sayf("The dashboard is off, and its token no longer works.")
	default:
		a.console.sayf("The dashboard was not on.")
	}
	return nil
}

func (a *app) showDashboard(dashboard api.Dashboard, open bool, until string) error {
	bound, err := netip.ParseAddrPort(dashboard.Address)
	if err != nil {
		return err
	}
	if !bound.Addr().IsLoopback() {
		a.console.warn("the dashboard listens on " + dashboard.Address + " without TLS, and its token can run programs as you; `tutti ui --listen 127.0.0.1` takes it back")
	}
	base := "http://" + dashboard.Address
	if bound.Addr().IsUnspecified() {
		base = "http://" + stack.Loopback(int(bound.Port()))
	}
	url := base + "/?token=" + dashboard.Token
	if a.json {
		return printJSON(struct {
			URL   string `json:"url"`
			Token string `json:"token"`
			API   string `json:"api"`
		}{url, dashboard.Token, base + "/api/v1"})
	}
	fmt.Println(url)
	if open && isTerminal(os.Stdout) && openBrowser(base+"/?token="+dashboard.Ticket) {
		a.console.sayf("Opening it in your browser. It stays on until %s.", until)
	} else {
		a.console.sayf("Open that address in a browser. It stays on until %s.", until)
	}
	return nil
}

// openBrowser reports whether there is one to ask. Other users can read its command line.
func openBrowser(url string) bool {
	program, _, _ := strings.Cut(os.Getenv("BROWSER"), ":")
	switch {
	case strings.TrimSpace(program) != "":
	case runtime.GOOS == "darwin":
		program = "open"
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		program = "xdg-open"
	default:
		return false
	}
	words := strings.Fields(strings.ReplaceAll(program, "%s", ""))
	if len(words) == 0 {
		return false
	}
	command := exec.Command(words[0], append(words[1:], url)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return command.Start() == nil
}
