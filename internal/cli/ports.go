package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/sys/relay"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) port() *cobra.Command {
	var public, remove bool
	var listen string
	var cmd *cobra.Command
	cmd = a.command("port ID [PORT]", "Print the URL of a server in a sandbox", 1, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		box := client.Sandbox(args[0])
		if len(args) == 1 && !public && !remove && listen == "" {
			return printList(a, "PORT PUBLIC URL", func(p paddock.Port) []string {
				return []string{fmt.Sprint(p.Port), strconv.FormatBool(p.Public), p.URL}
			})(box.ListPorts(ctx))
		}
		number, err := strconv.ParseUint(append(args, "")[1], 10, 16)
		req := paddock.PortRequest{Port: uint16(number)}
		switch {
		case err != nil:
			return usagef("give the port, as a number up to 65535")
		case remove:
			return box.ClosePort(ctx, req.Port)
		case listen != "":
			return a.forwardPort(ctx, client, args[0], req.Port, listen)
		case cmd.Flag("public").Changed:
			req.Public = &public
		}
		port, err := box.OpenPort(ctx, req)
		if err != nil {
			return err
		}
		return a.print(port, port.URL)
	})
	cmd.Long = cmd.Short + ", even one that is bound to its 127.0.0.1. The URL holds the token that it needs.\nWith no PORT, list those that have URLs."
	cmd.Example = "  paddock port work 8000\n  paddock port work 5432 --listen 15432"
	cmd.Flags().BoolVar(&public, "public", false, "let in anyone who can reach the server, with no token")
	cmd.Flags().BoolVar(&remove, "close", false, "take the URL and its token away")
	cmd.Flags().StringVar(&listen, "listen", "", "make no URL, and forward TCP from this local `[ADDRESS:]PORT` until interrupted")
	cmd.MarkFlagsMutuallyExclusive("public", "close", "listen")
	return cmd
}

func (a *app) forwardPort(ctx context.Context, client *paddock.Client, ref string, port uint16, address string) error {
	box, err := client.Connect(ctx, ref)
	if err != nil {
		return err
	}
	if _, err := strconv.Atoi(address); err == nil {
		address = "127.0.0.1:" + address
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another with --listen", err)
	}
	defer listener.Close()
	fmt.Fprintf(os.Stderr, "Forwarding to port %d of %s, for anyone who can connect to:\n", port, box.ID)
	if err := a.print(map[string]string{"address": listener.Addr().String()}, listener.Addr().String()); err != nil {
		return err
	}
	for {
		local, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer local.Close()
			if remote, err := box.Dial(ctx, port); err != nil {
				a.complain(err)
			} else {
				relay.Both(local, remote)
			}
		}()
	}
}
