package workloads

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// Template is the name of the template that BuildTemplate makes.
const Template = "workloads"

// PostgreSQL's programs have the host's data and module paths compiled in, so those paths link into /opt/postgres.
const dockerfile = `FROM base
COPY . /opt/postgres
USER root
RUN chmod a+x /root; for dir in %s %s; do mkdir -p $(dirname $dir); ln -s /opt/postgres$dir $dir; done
ENV PATH=/opt/postgres%s:/usr/local/bin:/usr/bin:/bin LD_LIBRARY_PATH=/opt/postgres/libraries TZ=GMT
USER user
RUN python3 /opt/postgres/workloads.py %s
`

// installation is the host's PostgreSQL.
type installation struct {
	bin, share, modules string
	// files maps each name in the build context to the host file that provides it.
	files map[string]string
}

// BuildTemplate builds a template that has the host's PostgreSQL and the given set, created with the given options.
func BuildTemplate(ctx context.Context, client *paddock.Client, set Set, options ...string) error {
	host, err := findPostgres(ctx)
	if err != nil {
		return fmt.Errorf("find the host's PostgreSQL, which `make .build/tools/postgres` installs: %w", err)
	}
	upload, err := client.Upload(ctx, func(w io.Writer) error { return pack(w, host.files) })
	if err != nil {
		return fmt.Errorf("upload PostgreSQL: %w", err)
	}
	var log strings.Builder
	create := strings.Join(set.arguments("create", options), " ")
	text := fmt.Sprintf(dockerfile, host.share, host.modules, host.bin, create)
	req := paddock.BuildRequest{Name: Template, Dockerfile: text, Context: upload, Offline: true}
	if _, err := client.BuildTemplate(ctx, req, &log); err != nil {
		return fmt.Errorf("build the template: %w\n%s", err, log.String())
	}
	return nil
}

var (
	sharedLibrary = regexp.MustCompile(`=> (/\S+)`)
	// partOfLibc matches the libraries that must come from the sandbox, to fit its dynamic linker.
	partOfLibc = regexp.MustCompile(`/lib(c|m|dl|rt|pthread|resolv|util)\.so`)
)

func findPostgres(ctx context.Context) (*installation, error) {
	server, err := filepath.EvalSymlinks(filepath.Join(harness.Root(), ".build", "tools", "postgres"))
	if err != nil {
		return nil, err
	}
	bin := filepath.Dir(server)
	out, err := exec.CommandContext(ctx, filepath.Join(bin, "pg_config"), "--sharedir", "--pkglibdir").Output()
	if err != nil {
		return nil, fmt.Errorf("pg_config: %w", err)
	}
	share, modules, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	programs := []string{server, bin + "/initdb", bin + "/psql"}
	programs = append(programs, modules+"/amcheck.so", modules+"/plpgsql.so", modules+"/dict_snowball.so")
	files := map[string]string{}
	for _, path := range programs {
		files[path] = path
	}
	patterns := []string{"*.*", "extension/amcheck*", "extension/plpgsql*", "timezonesets/*", "tsearch_data/*"}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(share, pattern)) // the patterns are valid
		for _, path := range paths {
			files[path] = path
		}
	}
	out, err = exec.CommandContext(ctx, "ldd", programs...).Output()
	if err != nil {
		return nil, fmt.Errorf("ldd: %w", err)
	}
	for _, match := range sharedLibrary.FindAllStringSubmatch(string(out), -1) {
		if !partOfLibc.MatchString(match[1]) {
			files["/libraries/"+filepath.Base(match[1])] = match[1]
		}
	}
	return &installation{bin: bin, share: share, modules: modules, files: files}, nil
}

func pack(w io.Writer, files map[string]string) error {
	archive := tar.NewWriter(w)
	add := func(name string, content []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o755, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	for name, path := range files {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := add(name, content); err != nil {
			return err
		}
	}
	if err := add("/workloads.py", []byte(script)); err != nil {
		return err
	}
	return archive.Close()
}
