package clientcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newDashboardCommand(out *output.Printer) *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Open the web dashboard",
		Long: `Print a link that signs in to the web dashboard. When run from a terminal, also open it in a browser.

The link works once, within ten minutes. The browser then has your API key's permissions for a week.`,
		Args: cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			link, err := client.SignInLink(ctx)
			if err != nil {
				return err
			}
			if err := out.Result(link, output.Printable(link.URL)); err != nil {
				return err
			}

			if noOpen || out.JSON || !output.IsTerminal(os.Stdout) {
				return nil
			}
			if err := openInBrowser(link.URL); err != nil {
				out.Notef("paddock: cannot open a browser: %v; open the link yourself", err)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "print the link without opening a browser")
	return cmd
}

func openInBrowser(link string) error {
	// The server chose the link, so it must not be able to make xdg-open run anything else.
	if !isWebURL(link) {
		return errors.New("the link is not an HTTP or HTTPS URL")
	}
	browser := os.Getenv("BROWSER")
	if browser == "" && os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "" {
		return errors.New("there is no display")
	}

	opener := exec.Command(cmp.Or(browser, "xdg-open"), link) //nolint:noctx // the browser outlives this command
	opener.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := opener.Start(); err != nil {
		return fmt.Errorf("start the browser: %w", err)
	}
	return nil
}
