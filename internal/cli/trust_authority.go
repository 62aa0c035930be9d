package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"tutti/internal/host/gateway"
	"tutti/internal/host/home"
	"tutti/internal/host/trust"
	"tutti/internal/stack"
)

type trustFlags struct{ print, remove, browsersOnly bool }

func (a *app) trustCommand() *cobra.Command {
	var f trustFlags
	command := &cobra.Command{
		Use:   "trust",
		Short: "Trust the authority behind HTTPS on local names",
		Long: `Install tutti's local authority in your browsers' trust stores and in the system's, for which sudo may ask
your password. The authority belongs to this state folder, and can sign only names under localhost.`,
		Example: `  tutti trust
  tutti trust --print > tutti-ca.pem
  tutti trust --remove`,
		Args: cobra.NoArgs,
		RunE: a.run(func(ctx context.Context, _ []string) error {
			if err := cmp.Or(conflict("--print", f.print, "--remove", f.remove), conflict("--print", f.print, "--browsers-only", f.browsersOnly)); err != nil {
				return err
			}
			dir, err := home.Open()
			if err != nil {
				return err
			}
			authority, err := gateway.LocalAuthority(dir)
			if err != nil {
				return err
			}
			if f.print {
				_, err := os.Stdout.Write(authority.PEM())
				return err
			}
			return a.changeTrust(ctx, authority.Certificate(), f)
		}),
	}
	command.Flags().BoolVar(&f.print, "print", false, "print the authority's certificate, and install nothing")
	command.Flags().BoolVar(&f.remove, "remove", false, "take the authority out of the trust stores again")
	command.Flags().BoolVar(&f.browsersOnly, "browsers-only", false, "leave the system's store alone, so that no root is needed")
	return command
}

// changeTrust does the browsers first, so that a user with no sudo still gets those.
func (a *app) changeTrust(ctx context.Context, root *x509.Certificate, f trustFlags) error {
	change, done := trust.Install, "the local authority is in "
	if f.remove {
		change, done = trust.Remove, "the local authority is out of "
	} else if err := trust.MakeChromiumStore(ctx); err != nil {
		return err
	}
	mark := a.console.out.paint(green, "✓") + " "
	browsers := "Chromium and Firefox do not trust the authority; install libnss3-tools (nss-tools on Fedora)"
	if runtime.GOOS == "darwin" {
		browsers = "Firefox may not trust the authority; run `brew install nss`"
	}
	var failed error
	switch err := change.Browsers(root); {
	case err == nil:
		fmt.Println(mark + done + "your browsers' stores; restart a browser that is open")
	case errors.Is(err, trust.ErrNoCertutil) && !f.remove && f.browsersOnly:
		return fmt.Errorf("%w, so %s, and run `tutti trust` again", err, browsers)
	case errors.Is(err, trust.ErrNoCertutil) && !f.remove:
		a.console.warn(fmt.Sprintf("%v, so %s, and run `tutti trust` again", err, browsers))
	case errors.Is(err, trust.ErrNoCertutil), errors.Is(err, trust.ErrNoBrowser):
		if f.browsersOnly {
			return stack.Invalidf("%v, so there is nothing to change; leave out --browsers-only", err)
		}
	default:
		failed = fmt.Errorf("your browsers' stores cannot be changed: %w", err)
	}
	if f.browsersOnly {
		return failed
	}
	if err := change.System(root); err != nil {
		return errors.Join(failed, fmt.Errorf("the system's store cannot be changed: %w; that needs root, so without it give programs the file from `tutti trust --print`", err))
	}
	fmt.Println(mark + done + "the system's store")
	return failed
}
