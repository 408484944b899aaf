package api

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/template"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type templateInput struct {
	Template string `path:"template"`
}

type shutdownInput struct {
	Force bool `query:"force" doc:"Save nothing: each sandbox will go back to its newest snapshot"`
}

func (s *server) serverRoutes() {
	handle(s, operation("GET /v1/templates", "list-templates", "List the templates"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.Page[paddock.Template]], error) {
			return answer(wholeList(templateInfo))(s.Templates.List(caller(ctx)))
		})
	handle(s, operation("GET /v1/templates/{template}", "get-template", "Show a template, with the progress of its build"),
		func(ctx context.Context, in *templateInput) (*reply[paddock.Template], error) {
			return answer(templateInfo)(s.Templates.Get(caller(ctx), in.Template))
		})
	handle(s, operation("POST /v1/templates/{template}/prepare", "prepare-template", "Build a built-in template ahead of its first use"),
		func(ctx context.Context, in *templateInput) (*reply[paddock.Template], error) {
			return answer(func(m *template.Manifest) paddock.Template {
				return templateInfo(templates.Status{Manifest: *m, State: templates.Ready})
			})(s.Templates.Prepare(ctx, caller(ctx), in.Template))
		})
	handle(s, operation("GET /v1/server", "get-server", "Show the server's version, limits and pools"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.ServerInfo], error) {
			return answer(s.serverInfo)(s.Sandboxes.Capacity(caller(ctx)))
		})
	handle(s, operation("POST /v1/server/shutdown", "shut-down", "Pause every sandbox, and then end the server"),
		func(ctx context.Context, in *shutdownInput) (*reply[paddock.ShutdownResult], error) {
			stopped, paused, err := s.Sandboxes.Shutdown(ctx, caller(ctx), in.Force)
			if err == nil {
				s.Stop()
			}
			return &reply[paddock.ShutdownResult]{Body: paddock.ShutdownResult{Stopped: stopped, Paused: paused}}, err
		})
}

func templateInfo(status templates.Status) paddock.Template {
	m := status.Manifest
	info := paddock.Template{
		Name: m.Name, Description: m.Description, State: string(status.State), Image: m.Image, User: m.User,
		CPUs: m.Shape.CPUs, Memory: paddock.Size(m.Shape.Memory), Disk: paddock.Size(m.Shape.Disk),
	}
	if status.State == templates.Building {
		info.Progress = &paddock.Progress{Step: status.Step, Percent: status.Percent}
	}
	return info
}

func (s *server) serverInfo(c sandboxes.Capacity) paddock.ServerInfo {
	info := paddock.ServerInfo{
		Version: s.Version, MaxSandboxes: c.MaxSandboxes, MaxCPUs: c.Largest.CPUs, MaxMemory: paddock.Size(c.Largest.Memory),
		Enforcement: paddock.Enforcement(c.Enforcement), DefaultIsolation: string(c.DefaultIsolation), Pools: []paddock.Pool{},
	}
	for _, pool := range c.Pools {
		info.Pools = append(info.Pools, paddock.Pool{
			Template: pool.Template, Isolation: string(pool.Isolation), CPUs: pool.Shape.CPUs, Memory: paddock.Size(pool.Shape.Memory), Disk: paddock.Size(pool.Shape.Disk),
			Ready: pool.Ready, Size: pool.Size,
		})
	}
	return info
}
