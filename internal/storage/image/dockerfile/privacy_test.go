package dockerfile

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADockerfileIsLoggedWithoutValues(t *testing.T) {
	const dockerfile = "ARG A=hunter2 B\nFROM base\n# kept\nenv C hunter2\n" +
		"ENV D=\"hunter2\" \\\n  E=hunter2\nRUN make\nENV F=hunter2"
	require.Equal(t, "ARG A B\nFROM base\n# kept\nENV C\nENV D E\nRUN make\nENV F\n", WithoutValues(dockerfile))
}
