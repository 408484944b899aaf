package supervisor

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Admit lets the caller write records that give sandboxes runners, and then Supervise them, before it calls done.
// In between, nothing takes those sandboxes for unsupervised, and a shutdown waits.
func (m *Manager) Admit() (done func(), err error) {
	m.admission.RLock()
	if m.admissionClosed {
		m.admission.RUnlock()
		return nil, errdefs.New(errdefs.Unavailable, "the server is shutting down")
	}
	return m.admission.RUnlock, nil
}

// CloseAdmission waits for the starts that are being recorded, and makes Admit refuse all later ones.
func (m *Manager) CloseAdmission() {
	m.admission.Lock()
	defer m.admission.Unlock()
	m.admissionClosed = true
}

// ReopenAdmission undoes CloseAdmission.
func (m *Manager) ReopenAdmission() {
	m.admission.Lock()
	defer m.admission.Unlock()
	m.admissionClosed = false
}

// AdmittedSandboxes returns every live sandbox, including those whose starts were being recorded when it was called.
func (m *Manager) AdmittedSandboxes(ctx context.Context) ([]*sandbox.Sandbox, error) {
	m.admission.Lock()
	defer m.admission.Unlock()
	return m.config.DB.LiveSandboxes(ctx)
}
