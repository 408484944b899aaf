package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// settings are those of a server. Each is a flag, a variable and a key in a file, in that order of precedence.
type settings struct {
	flags                *pflag.FlagSet
	file                 string
	config               server.Config
	reserve, maxTemplate paddock.Size
	startTimeout         paddock.Duration
	aliases              []string
	gateway              gatewaySettings
	storage              storageSettings
	agents               agentSettings
	cluster              clusterSettings
}

func newSettings() *settings {
	s := &settings{flags: pflag.NewFlagSet("serve", pflag.ContinueOnError), reserve: 512 * paddock.MiB, maxTemplate: server.DefaultMaxTemplateSize, startTimeout: 2 * paddock.Minute}
	c := &s.config
	flags := s.flags
	flags.SortFlags = false
	flags.StringVar(&s.file, "config", "", "a YAML `file` of these settings (default config.yaml in the home, if it is there)")
	flags.StringVar(&c.Home, "home", "", "the `folder` of all state (default paddock in the XDG state folder)")
	flags.StringVar(&c.Cache, "cache", "", "the `folder` of runtimes and built-in templates (default paddock in the XDG cache folder)")
	flags.StringVar(&c.Listen, "listen", "", "the `address` to serve on (default a free loopback port)")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "the PEM `file` of the certificate for --listen")
	flags.StringVar(&c.TLSKey, "tls-key", "", "the PEM `file` of its key")
	flags.BoolVar(&c.AllowPlaintext, "allow-plaintext", false, "serve beyond loopback with no TLS, as behind a proxy")
	flags.StringVar(&c.PublicURL, "public-url", "", "the `URL` at which browsers reach the dashboard, if a proxy stands before it")
	flags.IntVar(&c.MaxSandboxes, "max-sandboxes", 1000, "the most sandboxes that run at once; with --kubernetes there is no limit unless it is given")
	flags.Var(sizeFlag(&s.reserve), "reserve",
		"the memory and disk space to keep free: new sandboxes, writes and automatic snapshots stop there")
	flags.IntVar(&c.PoolSize, "pool-size", 2, "sandboxes kept ready for each template and size in use; 0 turns pools off")
	flags.IntVar(&c.PoolMax, "pool-max", 16, "sandboxes kept ready in all")
	flags.Var(durationFlag(&s.startTimeout), "start-timeout", "how long a sandbox may take to start")
	flags.StringVar(&c.Debian.Mirror, "debian-mirror", "", "the `URL` of a Debian mirror for the built-in templates")
	flags.StringVar(&c.Debian.Image, "debian-image", "", "build them from this OCI `image` of Debian 13, and not with mmdebstrap")
	flags.Var(sizeFlag(&s.maxTemplate), "max-template-size", "the most that a template, or an archive in its build, may hold")
	flags.StringArrayVar(&s.aliases, "image-alias", nil, "use a template wherever an image or another template is named, as `NAME=TEMPLATE`")
	registerWalls(flags, c)
	s.storage.register(flags, c)
	s.gateway.register(flags, c)
	s.agents.register(flags)
	s.cluster.register(flags, c)
	flags.StringVar(&c.MasterKey, "master-key", "", "the `file` of the key that seals secrets and snapshots (default master.key in the home)")
	flags.StringVar(&c.OTLPEndpoint, "otlp-endpoint", "", "send traces, metrics and logs to this OTLP/HTTP `URL` (default OTEL_EXPORTER_OTLP_ENDPOINT)")
	return s
}

func variableOf(flag string) string {
	return "PADDOCK_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// resolve fills in what the command line left out.
func (s *settings) resolve() (config server.Config, err error) {
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if value := os.Getenv(variableOf(flag.Name)); value != "" {
			err = errors.Join(err, s.fill(flag, variableOf(flag.Name), items(flag, value)...))
		}
	})
	if err != nil {
		return config, err
	}
	c := &s.config
	if err := cmp.Or(s.readFile(), absolute(&c.Home, paddock.DefaultHome), absolute(&c.Cache, defaultCache)); err != nil {
		return config, err
	}
	c.Reserve = int64(s.reserve)
	c.MaxTemplateSize = int64(s.maxTemplate)
	c.StartTimeout = time.Duration(s.startTimeout)
	if c.MaxSandboxes < 1 || c.PoolSize < 0 || c.PoolMax < 0 || c.StartTimeout <= 0 {
		return config, errors.New("max-sandboxes and start-timeout must be above 0, and pool-size and pool-max at least 0")
	}
	if c.Cluster.Installation != "" && !s.flags.Changed("max-sandboxes") {
		c.MaxSandboxes = server.NoLimit
	}
	c.Aliases = map[string]string{}
	for _, alias := range s.aliases {
		name, template, _ := strings.Cut(alias, "=")
		c.Aliases[name] = template
		if name == "" || template == "" {
			return config, fmt.Errorf("image-alias: %q is not NAME=TEMPLATE; write it like ubuntu:22.04=base", alias)
		}
	}
	err = cmp.Or(s.gateway.apply(c), s.storage.apply(c), s.agents.apply(c), s.cluster.apply(c), checkWalls(c))
	return *c, err
}

func isList(flag *pflag.Flag) bool { return flag.Value.Type() == "stringArray" }

// items splits the text of a setting that can be repeated, at commas and line ends.
func items(flag *pflag.Flag, text string) []string {
	if !isList(flag) {
		return []string{text}
	}
	// Only a file's name can hold a space.
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' || unicode.IsSpace(r) && flag.Name != "upstream-ca" })
}

func (s *settings) fill(flag *pflag.Flag, source string, values ...string) error {
	if flag.Changed {
		return nil
	}
	for _, value := range values {
		if err := flag.Value.Set(strings.TrimSpace(value)); err != nil {
			if _, isNumber := errors.AsType[*strconv.NumError](err); isNumber {
				err = fmt.Errorf("%q is not of type %s; see `paddock serve --help`", value, flag.Value.Type())
			}
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	flag.Changed = true
	return nil
}

func (s *settings) readFile() error {
	name := s.file
	if name == "" {
		if err := absolute(&s.config.Home, paddock.DefaultHome); err != nil {
			return err
		}
		name = filepath.Join(s.config.Home, "config.yaml")
	}
	text, err := textfile.Read(name)
	if s.file == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return localError("--config", err)
	}
	var document map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return fmt.Errorf("%s is not lines of `setting: value`: %w", name, err)
	}
	for _, key := range slices.Sorted(maps.Keys(document)) {
		value := document[key]
		place := fmt.Sprintf("%s, line %d: %s", name, value.Line, key)
		var list []string
		switch flag := s.flags.Lookup(strings.ReplaceAll(key, "_", "-")); {
		case flag == nil || flag.Name == "config":
			err = fmt.Errorf("%s is not a setting; see `paddock serve --help`", place)
		case value.Tag == "!!null":
		case value.Kind == yaml.ScalarNode:
			err = s.fill(flag, place, items(flag, value.Value)...)
		case !isList(flag):
			err = fmt.Errorf("%s takes a single value", place)
		case value.Decode(&list) != nil:
			err = fmt.Errorf("%s takes a list of values, each as its flag would", place)
		default:
			err = s.fill(flag, place, list...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func absolute(path *string, otherwise func() (string, error)) (err error) {
	if *path == "" {
		*path, err = otherwise()
	} else {
		*path, err = filepath.Abs(*path)
	}
	return err
}

func defaultCache() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set PADDOCK_CACHE", err)
	}
	return filepath.Join(cache, "paddock"), nil
}
