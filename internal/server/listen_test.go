package server

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestListenRefusesUnsafeOrIncompleteSettings(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]Config{
		"give all three":      {Listen: "127.0.0.1:0", TLSCert: "cert.pem"},
		"--listen together":   {TLSCert: "cert.pem", TLSKey: "key.pem"},
		"in the clear":        {Listen: ":0"},
		"must be PEM files":   {Listen: "127.0.0.1:0", TLSCert: "missing.pem", TLSKey: "missing.pem"},
		"write it like 127.0": {Listen: "127.0.0.1:1:2"},
	} {
		_, err := listen(config, "")
		require.ErrorContains(t, err, want)
	}
}

func TestALoopbackAddressAlsoServesLocalClients(t *testing.T) {
	t.Parallel()
	l, err := listen(Config{Listen: "0"}, "")
	require.NoError(t, err)
	defer l.close()
	require.Len(t, l.all, 1)
	require.Equal(t, l.publicURL, l.localURL)
	require.Equal(t, "http://localhost:"+portOf(l.localURL), l.localhostURL())
}

func TestAnotherPortIsChosenIfTheLastOneIsTaken(t *testing.T) {
	t.Parallel()
	first, err := listen(Config{}, "")
	require.NoError(t, err)
	defer first.close()

	second, err := listen(Config{}, first.localURL)
	require.NoError(t, err)
	defer second.close()
	require.NotEqual(t, first.localURL, second.localURL)
}
