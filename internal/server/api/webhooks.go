package api

import (
	"context"
	"net/http"

	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) addWebhookRoutes() {
	handle(s, s.createWebhook,
		newRoute("POST /v1/webhooks", "create-webhook", "Create a webhook that sends audit events to a URL").
			withStatus(http.StatusCreated))
	handle(s, s.listWebhooks,
		newRoute("GET /v1/webhooks", "list-webhooks", "List webhooks and their delivery status"))
	handle(s, s.deleteWebhook,
		newRoute("DELETE /v1/webhooks/{webhook}", "delete-webhook", "Delete a webhook"))
}

type createWebhookInput struct{ Body paddock.WebhookRequest }

func (s *server) createWebhook(ctx context.Context, in *createWebhookInput) (*response[paddock.Webhook], error) {
	webhook, secret, err := s.Webhooks.Create(ctx, caller(ctx), in.Body.URL, in.Body.Events)
	if err != nil {
		return nil, err
	}
	info := webhookInfo(webhook)
	info.Secret = secret
	return respondWith(info, nil)
}

func (s *server) listWebhooks(ctx context.Context, _ *none) (*pageResponse[paddock.Webhook], error) {
	list, err := s.Webhooks.List(ctx, caller(ctx))
	return respondList(webhookInfo, list, err)
}

type deleteWebhookInput struct {
	Webhook string `path:"webhook" doc:"The webhook's ID"`
}

func (s *server) deleteWebhook(ctx context.Context, in *deleteWebhookInput) (*none, error) {
	return nil, s.Webhooks.Delete(ctx, caller(ctx), in.Webhook)
}

func webhookInfo(webhook *database.Webhook) paddock.Webhook {
	return paddock.Webhook{
		ID:             webhook.ID,
		WebhookRequest: paddock.WebhookRequest{URL: webhook.URL, Events: webhook.Events},
		Delivered:      webhook.Position,
		Failures:       webhook.Failures,
		LastError:      webhook.LastError,
		CreatedAt:      webhook.CreatedAt,
	}
}
