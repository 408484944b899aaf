package guestapi_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

func TestADigestDependsOnContentAndPositionButNotOnHoles(t *testing.T) {
	t.Parallel()
	digest := guestapi.NewDigest()
	content := make([]byte, 20000)
	copy(content[4094:], "abcd")
	digest.Add(0, content)
	dense := digest.Finish()

	digest.Add(4094, []byte("a"))
	digest.Add(4095, []byte("bcd"))
	require.Equal(t, dense, digest.Finish())
	digest.Add(4094+4096, []byte("abcd"))
	require.NotEqual(t, dense, digest.Finish())
	digest.Add(4094, []byte("abce"))
	require.NotEqual(t, dense, digest.Finish())
}
