package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// generalSettings cover the server's directories, its listener, its capacity and its templates.
type generalSettings struct {
	reserve         paddock.Size
	maxTemplateSize paddock.Size
	startTimeout    paddock.Duration
	aliases         []string
}

func (s *generalSettings) register(flags *pflag.FlagSet, config *server.Config) {
	s.reserve = 512 * paddock.MiB
	s.maxTemplateSize = server.DefaultMaxTemplateSize
	s.startTimeout = 2 * paddock.Minute

	flags.StringVar(&config.Home, "home", "",
		"the home `directory`, which holds all the server's state (default $XDG_STATE_HOME/paddock)")
	flags.StringVar(&config.Cache, "cache", "",
		"the `directory` for runtimes and built-in templates (default $XDG_CACHE_HOME/paddock)")

	flags.StringVar(&config.Listen, "listen", "", "the `address` to listen on (default a free loopback port)")
	flags.StringVar(&config.TLSCert, "tls-cert", "", "the PEM `file` with the TLS certificate for --listen")
	flags.StringVar(&config.TLSKey, "tls-key", "", "the PEM `file` with that certificate's private key")
	flags.BoolVar(&config.AllowPlaintext, "allow-plaintext", false,
		"allow HTTP without TLS on an address other than loopback, such as behind a proxy")
	flags.StringVar(&config.PublicURL, "public-url", "",
		"the `URL` at which browsers reach the dashboard, if the server is behind a proxy")

	flags.IntVar(&config.MaxSandboxes, "max-sandboxes", 1000,
		"maximum number of running sandboxes; with --kubernetes the default is no limit")
	flags.Var(cmdline.Size(&s.reserve), "reserve",
		"memory and disk space to keep free; new sandboxes, writes and automatic snapshots stop at this margin")
	flags.IntVar(&config.PoolSize, "pool-size", 2,
		"sandboxes to keep warm for each template and size in use; 0 disables warm pools")
	flags.IntVar(&config.PoolMax, "pool-max", 16, "maximum number of warm sandboxes across all pools")
	flags.Var(cmdline.Duration(&s.startTimeout), "start-timeout", "how long a sandbox may take to start")

	flags.StringVar(&config.Debian.Mirror, "debian-mirror", "", "the `URL` of a Debian mirror for the built-in templates")
	flags.StringVar(&config.Debian.Image, "debian-image", "",
		"build the built-in templates from this OCI `image` of Debian 13 instead of with mmdebstrap")
	flags.Var(cmdline.Size(&s.maxTemplateSize), "max-template-size",
		"maximum size of a template, and of any archive used to build one")
	flags.StringArrayVar(&s.aliases, "image-alias", nil,
		"use TEMPLATE wherever the image or template NAME is asked for, as `NAME=TEMPLATE`")
}

func (s *generalSettings) apply(config *server.Config) error {
	var err error
	config.Home, err = absolutePath(config.Home, paddock.DefaultHome)
	if err != nil {
		return err
	}
	config.Cache, err = absolutePath(config.Cache, defaultCache)
	if err != nil {
		return err
	}

	config.Reserve = int64(s.reserve)
	config.MaxTemplateSize = int64(s.maxTemplateSize)
	config.StartTimeout = time.Duration(s.startTimeout)
	if config.MaxSandboxes < 1 || config.PoolSize < 0 || config.PoolMax < 0 || config.StartTimeout <= 0 {
		return errors.New("max-sandboxes and start-timeout must be above 0, and pool-size and pool-max at least 0")
	}

	config.Aliases = map[string]string{}
	for _, alias := range s.aliases {
		name, template, _ := strings.Cut(alias, "=")
		if name == "" || template == "" {
			return fmt.Errorf("image-alias: %q is not NAME=TEMPLATE; write it like ubuntu:22.04=base", alias)
		}
		config.Aliases[name] = template
	}
	return nil
}

func defaultCache() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("cannot find a cache directory: %w; set PADDOCK_CACHE", err)
	}
	return filepath.Join(cache, "paddock"), nil
}
