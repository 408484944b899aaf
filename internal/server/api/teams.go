package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// TeamRef names a team in the path.
type TeamRef struct {
	Team string `path:"team" doc:"The team's ID or name"`
}

// TeamQuery names a team in the query.
type TeamQuery struct {
	Team string `query:"team" doc:"The team's ID or name. The default is the caller's team."`
}

func (s *server) addTeamRoutes() {
	handle(s, s.createTeam,
		newRoute("POST /v1/teams", "create-team", "Create a team").
			withStatus(http.StatusCreated))
	handle(s, s.listTeams,
		newRoute("GET /v1/teams", "list-teams", "List teams"))
	handle(s, s.updateTeam,
		newRoute("PATCH /v1/teams/{team}", "update-team", "Change a team's settings"))
	handle(s, s.deleteTeam,
		newRoute("DELETE /v1/teams/{team}", "delete-team", "Delete a team that has no sandboxes, and its API keys"))
}

type createTeamInput struct{ Body paddock.TeamRequest }

func (s *server) createTeam(ctx context.Context, in *createTeamInput) (*response[paddock.Team], error) {
	team, err := s.Auth.CreateTeam(ctx, caller(ctx), in.Body.Name)
	return respond(s.teamInfo, team, err)
}

func (s *server) listTeams(ctx context.Context, in *Paging) (*pageResponse[paddock.Team], error) {
	fetch := func(page database.Page) ([]*apikey.Team, error) { return s.Auth.ListTeams(ctx, caller(ctx), page) }
	sortKey := func(team *apikey.Team) (time.Time, string) { return team.CreatedAt, team.ID }
	return respondPage(*in, fetch, sortKey, s.teamInfo)
}

type updateTeamInput struct {
	TeamRef

	Body paddock.TeamChange
}

func (s *server) updateTeam(ctx context.Context, in *updateTeamInput) (*response[paddock.Team], error) {
	change := auth.TeamChange{
		Ceiling:      in.Body.Ceiling,
		NoCeiling:    in.Body.NoCeiling,
		AuditContent: in.Body.AuditContent,
		Retention:    (*time.Duration)(in.Body.Retention),
		LegalHold:    in.Body.LegalHold,
		Key:          in.Body.Key,
		RotateKey:    in.Body.RotateKey,
		Isolation:    (*sandbox.Isolation)(in.Body.RequireIsolation),
	}
	team, err := s.Auth.UpdateTeam(ctx, caller(ctx), in.Team, change)
	return respond(s.teamInfo, team, err)
}

func (s *server) deleteTeam(ctx context.Context, in *TeamRef) (*none, error) {
	return nil, s.Auth.DeleteTeam(ctx, caller(ctx), in.Team)
}

func (s *server) teamInfo(team *apikey.Team) paddock.Team {
	info := paddock.Team{
		ID:               team.ID,
		Name:             team.Name,
		CreatedAt:        team.CreatedAt,
		AuditContent:     team.AuditContent,
		Retention:        paddock.Duration(team.Retention),
		LegalHold:        team.LegalHold,
		Key:              team.Key,
		RequireIsolation: string(team.Isolation),
	}
	if err := s.Auth.Keyring.CheckKey(team.ID); err != nil {
		info.KeyError = errdefs.From(err).Message
	}
	// A nil ceiling means no limit, whereas an empty ceiling allows nothing.
	if team.Ceiling != nil {
		info.Ceiling = netpolicy.Strings(team.Ceiling)
	}
	return info
}
