package templates

import (
	"bufio"
	"context"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// seedTo and setupTo are how far the seed and the script can move the progress bar.
const seedTo, setupTo = 75, 85

// bootstrap makes the base template: it boots a seed of Debian as a sandbox, runs the script there, and keeps the resulting files as the image.
func (s *Service) bootstrap(ctx context.Context, b *builtIn, manifest *image.Manifest) error {
	var seed string
	var from float64
	report := func(step string, percent float64) {
		from = max(from, percent*seedTo/100)
		s.report(b, step, from)
	}
	err := s.debian.Seed(ctx, strings.Fields(b.text("packages")), report, func(tar io.Reader) (err error) {
		seed, err = s.cache.ImportScratch(tar)
		return err
	})
	if err != nil {
		return err
	}
	defer os.Remove(s.cache.ImagePath(seed))
	m, err := s.bootSeed(ctx, seed)
	if err != nil {
		return err
	}
	defer m.Close()
	run := func(req *guestpb.StartRequest, consume func(io.Reader) error) error {
		return relay.Pipe(func(stdout io.Writer) error { return m.Run(ctx, req, stdout, io.Discard) }, consume)
	}
	setup := &guestpb.StartRequest{Script: b.text("setup.sh"), Env: map[string]string{
		"GATEWAY_ROOT":      s.Planner.RootCertificate(),
		"APT_CONFIG_LINES":  debian.AptConfig(ctx),
		"DPKG_CONFIG_LINES": debian.DpkgConfig,
		"PACKAGES":          strings.Join(strings.Fields(b.text("packages")), " "),
		"DEBIAN_MIRROR":     s.debian.Mirror,
		"DEBIAN_SUITE":      debian.Suite,
	}}
	err = run(setup, func(stdout io.Reader) (err error) {
		manifest.Registries, err = followSetup(stdout, func(step string, percent float64) { s.report(b, step, from+percent*(setupTo-from)/100) })
		return err
	})
	if err != nil {
		return err
	}
	s.report(b, "Writing the image", setupTo)
	export := &guestpb.StartRequest{Script: "tar --create --directory=/ --one-file-system --numeric-owner --sort=name --record-size=1M ."}
	return run(export, func(tar io.Reader) (err error) {
		manifest.Image, err = s.cache.Import(tar)
		return err
	})
}

// bootSeed installs no root certificate, since the image may serve other homes.
func (s *Service) bootSeed(ctx context.Context, seed string) (*builder.Machine, error) {
	var egress []byte
	err := s.cache.ReadImage(seed, func(root fs.FS) error {
		archives, err := s.debian.Mirrors(root)
		if err == nil {
			egress, err = s.Planner.ConfigureBuild(archives)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return builder.Boot(ctx, s.Builder.Fleet, launcher.Spec{Isolation: sandbox.GVisor, Resources: builder.Shape, Image: seed}, "build", "", egress)
}

// followSetup reports the script's progress, and returns where it says that each package tool downloads from.
func followSetup(stdout io.Reader, report func(string, float64)) (map[string][]string, error) {
	var p progress
	registries := map[string][]string{}
	lines := bufio.NewScanner(stdout)
	for lines.Scan() {
		if fields := strings.Fields(lines.Text()); len(fields) == 3 && fields[0] == "registry" {
			registries[fields[1]] = append(registries[fields[1]], fields[2])
		} else if p.read(lines.Text()) {
			report(p.step, p.percent)
		}
	}
	return registries, lines.Err()
}

// progress follows a recipe's "step:FROM:TO:TEXT" lines, and apt's status lines between them.
type progress struct {
	step              string
	from, to, percent float64
}

func (p *progress) read(line string) bool {
	fields := strings.SplitN(line, ":", 4)
	if len(fields) < 4 {
		return false
	}
	number, err := strconv.ParseFloat(fields[2], 64)
	switch {
	case err != nil:
		return false
	case fields[0] == "step":
		p.from, _ = strconv.ParseFloat(fields[1], 64)
		p.step = fields[3]
		p.to = number
		p.percent = p.from
	case fields[0] == "dlstatus":
		p.percent = p.from + (p.to-p.from)*(0.2*number/100)
	case fields[0] == "pmstatus":
		p.percent = p.from + (p.to-p.from)*(0.2+0.8*number/100)
	default:
		return false
	}
	return true
}
