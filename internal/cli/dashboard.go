package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) dashboard() *cobra.Command {
	var noOpen bool
	cmd := a.command("dashboard", "Print a URL that signs in to the web app, and open it", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		link, err := client.SignInLink(ctx)
		if err == nil {
			err = a.print(link, printable(link.URL))
		}
		if err == nil && !noOpen && !a.json && term.IsTerminal(int(os.Stdout.Fd())) {
			if err := openInBrowser(link.URL); err != nil {
				fmt.Fprintf(os.Stderr, "paddock: no browser was opened, since %v; open the URL yourself\n", err)
			}
		}
		return err
	})
	cmd.Long = cmd.Short + " when run from a terminal.\nIt works once, within ten minutes, and the browser then has this key's rights for a week."
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the URL")
	return cmd
}

func openInBrowser(url string) error {
	browser := os.Getenv("BROWSER")
	switch {
	case !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://"): // the server chose it
		return errors.New("it is not a web page")
	case browser+os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "":
		return errors.New("there is no display")
	}
	opener := exec.Command(cmp.Or(browser, "xdg-open"), url) //nolint:noctx // the user's own browser, which outlives this program
	opener.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return opener.Start()
}
