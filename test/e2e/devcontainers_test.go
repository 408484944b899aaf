package e2e

import (
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestDevcontainersBuild(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	const plain = `{
"build": {"dockerfile": "Dockerfile", "args": {"WORD": "語"}},
"containerEnv": {"URL": "http://a/*b*/"},
"remoteUser": "7",
"postCreateCommand": "cat README /word >/tmp/made"
}
`
	u.write("project/README", "read me\n")
	u.write("project/.devcontainer/Dockerfile", "FROM tiny\nARG WORD\nRUN echo $WORD >/word\n")
	u.write("project/.devcontainer/devcontainer.json", plain)
	u.build("dev", "project")
	require.Equal(t, "read me\n語\nhttp://a/*b*/ 7 /workspaces/project",
		sh(t, createOn(t, u.Client, paddock.CreateRequest{Template: "dev"}), `cat /tmp/made; echo "$URL" $(id -u) $PWD`))

	// The workspace includes devcontainer.json too, so ignore that file for this comparison.
	u.write("project/.dockerignore", ".devcontainer\n")
	first, _ := u.build("dev", "project")
	for _, text := range append(editorVariants(plain),
		"// a remark\n"+strings.NewReplacer(`made"`, `made", /* another */`, `"語"`, `"語",`).Replace(plain)) {
		u.write("project/.devcontainer/devcontainer.json", text)
		again, _ := u.build("dev", "project")
		require.Equal(t, first, again, text)
	}
}

// featureArtifact returns a feature in the form in which registries have it.
func featureArtifact(t *testing.T, description, install string) v1.Image {
	t.Helper()
	files := harness.Tar(t,
		harness.File("./devcontainer-feature.json", description),
		harness.File("./install.sh", install))
	artifact := mutate.MediaType(empty.Image, types.OCIManifestSchema1)
	artifact = mutate.ConfigMediaType(artifact, "application/vnd.devcontainers")
	artifact, err := mutate.AppendLayers(artifact, static.NewLayer(files, "application/vnd.devcontainers.layer.v1+tar"))
	require.NoError(t, err)
	return artifact
}

func TestADevcontainerMergesItsImagesLabelAndItsFeatures(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	registry := newOpenRegistry(t)
	common := registry.push("features/common:2", featureArtifact(t, `{}`, "#!/bin/sh\necho common >>/log"))
	tool := registry.push("features/tool:1", featureArtifact(t, `{
		"options": {"version": {"default": "latest"}, "extra-flag": {"default": false}},
		"containerEnv": {"PATH": "/tool:${PATH}"},
		"dependsOn": {"`+common+`": {}},
		"postCreateCommand": "echo from the feature >>/tmp/log"}`,
		`#!/bin/sh
echo "tool $VERSION $EXTRA_FLAG $(id -u) $_REMOTE_USER $_REMOTE_USER_HOME ${PATH%%:*}" >>/log`))

	u.write("project/.devcontainer/mine/devcontainer-feature.json", `{"installsAfter": ["`+tool+`"]}`)
	u.write("project/.devcontainer/mine/install.sh", "#!/bin/sh\necho mine >>/log")
	u.write("project/.devcontainer/Dockerfile", `FROM base AS tools
FROM tiny
COPY --from=tools /bin/chmod /bin/
COPY <<END /etc/passwd
dev:x:7:7::/home/dev:/bin/sh
END
COPY <<END /home/dev/.profile
echo noise; export PROBED=probed
END
LABEL devcontainer.metadata='[{"remoteUser": "dev", "remoteEnv": {"A": "label", "B": "label"}}, \
  {"onCreateCommand": "echo from the label >>/tmp/log"}]'
`)
	u.write("project/.devcontainer/devcontainer.json", `{
		"build": {"dockerfile": "Dockerfile"},
		"features": {"./mine": {}, "`+tool+`": {"version": "it's $3"}},
		"remoteEnv": {"B": "own"},
		"postCreateCommand": "echo $PROBED $A $B $(id -u) $PWD >>/tmp/log",
		"postStartCommand": {"a": "sleep 600", "b": ["sh", "-c", "echo started >/tmp/second"]}
	}`)
	u.build("dev", "project", "--ready", "test -s /tmp/second")
	require.Equal(t, strings.Join([]string{
		"common", "tool it's $3 false 0 dev /home/dev /tool", "mine",
		"from the label", "from the feature", "probed label own 7 /workspaces/project",
		"started", "/tool /tmp/log /tmp/second",
	}, "\n"), u.ok("run", "--template", "dev", "--", "sh", "-c", "cat /log /tmp/log /tmp/second; echo ${PATH%%:*} /tmp/*"))

	u.write("project/.devcontainer/devcontainer.json", `{"image": "tiny", "features": {"`+tool+`x": {}}}`)
	u.fails(1, "the feature "+tool+"x: cannot pull", "template", "build", "dev", "project")
}
