package ports

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Users keep their ports' URLs across an upgrade of the server.
func TestTheTokensDerivationNeverChanges(t *testing.T) {
	t.Parallel()
	s := &Service{SigningKey: []byte("key")}
	require.Equal(t, "674decc8a8693a0bcefff46aa1821e5a6cc639fd", s.token(Address{Sandbox: "box", Port: 80}, "nonce"))
}
