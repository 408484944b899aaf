package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newWebhookCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "webhook", Short: "Send audit events to URLs"},
		newWebhookCreateCommand(out),
		newWebhookListCommand(out),
		newWebhookRemoveCommand(out),
	)
}

func newWebhookCreateCommand(out *output.Printer) *cobra.Command {
	var req paddock.WebhookRequest
	cmd := &cobra.Command{
		Use:     "create URL --event TYPE",
		Short:   "Create a webhook and print its signing secret",
		Long:    "Create a webhook and print the secret that signs its requests. The secret is shown only once.",
		Example: "  paddock webhook create https://example.com/hook --event net.refusal,sandbox.*",
		Args:    cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			req.URL = args[0]
			hook, err := client.CreateWebhook(ctx, req)
			if err != nil {
				return err
			}
			out.Notef("Created the webhook %s. Its secret cannot be shown again.", hook.ID)
			return out.Result(hook, hook.Secret)
		}),
	}
	cmd.Flags().StringSliceVar(&req.Events, "event", []string{},
		"the `types` of event to send, such as net.refusal or sandbox.*")
	return cmd
}

func newWebhookListCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List webhooks",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			hooks, err := client.ListWebhooks(ctx)
			if err != nil {
				return err
			}
			return output.List(out, hooks, "ID URL EVENTS FAILURES STATE", webhookRow)
		}),
	}
}

func webhookRow(hook paddock.Webhook) []string {
	state := cmp.Or(output.Truncate(hook.LastError, 80), "ok")
	return []string{
		hook.ID, output.Truncate(hook.URL, 60), strings.Join(hook.Events, ","), fmt.Sprint(hook.Failures), state,
	}
}

func newWebhookRemoveCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "rm WEBHOOK_ID...",
		Short: "Delete webhooks",
		Args:  cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(id string) error { return client.DeleteWebhook(ctx, id) })
		}),
	}
}
