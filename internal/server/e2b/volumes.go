package e2b

import (
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/storage/database"
)

type volumeRequest struct {
	Name string `json:"name"`
}

type volumeInfo struct {
	ID   string `json:"volumeID"`
	Name string `json:"name"`
	// Token gives access to the volume's content. Lists leave it out.
	Token string `json:"token,omitempty"`
}

func (s *server) addVolumeRoutes() {
	addRoute(s, "POST /volumes", http.StatusCreated, s.createVolume)
	addRoute(s, "GET /volumes/{volume}", http.StatusOK, s.getVolume)
	addRoute(s, "GET /volumes", http.StatusOK, s.listVolumes)
	addRoute(s, "DELETE /volumes/{volume}", http.StatusNoContent, s.deleteVolume)
}

func (s *server) createVolume(c *call, in *volumeRequest) (any, error) {
	status, err := s.Volumes.Create(c.Context(), c.caller, volumes.Request{Name: in.Name})
	if err != nil {
		return nil, err
	}
	return s.volumeWithToken(c, status), nil
}

func (s *server) getVolume(c *call, _ *empty) (any, error) {
	status, err := s.Volumes.Get(c.Context(), c.caller, c.PathValue("volume"))
	if err != nil {
		return nil, err
	}
	return s.volumeWithToken(c, status), nil
}

func (s *server) volumeWithToken(c *call, status *volumes.Status) volumeInfo {
	token := s.ScopedTokens.Token(scopedtoken.Volume, status.ID, c.caller.ID)
	return volumeInfo{ID: status.ID, Name: status.Name, Token: token}
}

func (s *server) listVolumes(c *call, _ *empty) (any, error) {
	list := listing[*volumes.Status]{
		fetch: func(page database.Page) ([]*volumes.Status, error) {
			return s.Volumes.List(c.Context(), c.caller, page)
		},
		sortKey: func(v *volumes.Status) (time.Time, string) { return v.CreatedAt, v.ID },
	}
	all, err := list.all()
	return mapSlice(all, func(v *volumes.Status) volumeInfo { return volumeInfo{ID: v.ID, Name: v.Name} }), err
}

func (s *server) deleteVolume(c *call, _ *empty) (any, error) {
	return nil, s.Volumes.Delete(c.Context(), c.caller, c.PathValue("volume"))
}
