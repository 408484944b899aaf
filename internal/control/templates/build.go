package templates

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/driver"
	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/guestapi"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/launch"
	"github.com/paddock-run/paddock/internal/rpc"
	"github.com/paddock-run/paddock/internal/runner"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/internal/template/debian"
)

const (
	buildTimeout = time.Hour
	// seedTo and setupTo are how far the seed and the script can move the progress bar.
	seedTo, setupTo = 75, 85
)

var buildShape = sandbox.Shape{CPUs: 4, Memory: 2 << 30, Disk: 20 << 30, Processes: 1024}

// builder makes a built-in template: it boots a seed of Debian as a sandbox, runs
// the recipe's script there, and keeps the resulting files as the image.
type builder struct {
	service  *Service
	recipe   *builtIn
	manifest template.Manifest
	guest    *guestapi.Client
	percent  float64
}

func (b *builder) report(step string, percent float64) {
	b.service.mu.Lock()
	defer b.service.mu.Unlock()
	b.percent = max(b.percent, min(percent, 100))
	b.recipe.status.Step, b.recipe.status.Percent = rpc.Text(step), b.percent
}

func (b *builder) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	cache := b.service.cache
	unlock, err := cache.Lock(ctx, func() { b.report("Waiting for another server's build", 0) })
	if err != nil {
		return err
	}
	defer unlock()
	if built, err := cache.Load(b.recipe.key); built != nil || err != nil {
		return err
	}

	seed := template.Manifest{Name: "seed", User: "root"}
	report := func(step string, percent float64) { b.report(step, percent*seedTo/100) }
	err = b.service.debian.Seed(ctx, b.recipe.packages, report, func(tar io.Reader) (err error) {
		seed.Image, err = cache.ImportScratch(tar)
		return err
	})
	if err != nil {
		return err
	}
	defer os.Remove(cache.ImagePath(seed.Image))

	id := ident.New(ident.Runner)
	defer b.service.fleet.Discard(id)
	if err := b.boot(ctx, id, &seed); err != nil {
		return err
	}
	defer b.guest.Close()
	if err := b.setUp(ctx); err != nil {
		return err
	}
	b.report("Writing the image", setupTo)
	export := &guestpb.StartRequest{Script: "tar --create --directory=/ --one-file-system --numeric-owner --sort=name --record-size=1M ."}
	err = b.execute(ctx, export, func(tar io.Reader) (err error) {
		b.manifest.Image, err = cache.Import(tar)
		return err
	})
	if err != nil {
		return err
	}
	return cache.Save(b.recipe.key, &b.manifest)
}

func (b *builder) boot(ctx context.Context, id string, seed *template.Manifest) error {
	fleet := b.service.fleet
	shape := buildShape.Within(fleet.Largest())
	req := runner.StartRequest(seed, shape)
	req.Build = true
	claim := &runnerpb.ClaimRequest{Owner: &runnerpb.Owner{Sandbox: "build", Epoch: 1}, Hostname: "sandbox"}
	err := b.service.cache.ReadImage(seed.Image, func(root fs.FS) error {
		archives, err := b.service.debian.Mirrors(root)
		if err == nil {
			claim.Egress, err = b.service.Gateway.ForBuild(archives)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := fleet.Start(ctx, launch.Spec{ID: id, Isolation: sandbox.GVisor, Shape: shape}, req); err != nil {
		return err
	}
	client := fleet.Client(id)
	defer client.Close()
	b.guest = client.Guest(claim.GetOwner())
	_, err = client.Claim(ctx, claim)
	return err
}

func (b *builder) setUp(ctx context.Context) error {
	req := &guestpb.StartRequest{Script: b.recipe.setup, Env: map[string]string{
		"GATEWAY_ROOT":      b.service.Gateway.Trust(),
		"APT_CONFIG_LINES":  debian.AptConfig(ctx),
		"DPKG_CONFIG_LINES": debian.DpkgConfig,
		"PACKAGES":          strings.Join(b.recipe.packages, " "),
		"DEBIAN_MIRROR":     b.service.debian.Mirror,
		"DEBIAN_SUITE":      debian.Suite,
	}}
	b.manifest.Registries = map[string][]string{}
	return b.execute(ctx, req, func(stdout io.Reader) error {
		var p progress
		from := b.percent
		lines := bufio.NewScanner(stdout)
		for lines.Scan() {
			// The recipe says where each package tool downloads from.
			if fields := strings.Fields(lines.Text()); len(fields) == 3 && fields[0] == "registry" {
				b.manifest.Registries[fields[1]] = append(b.manifest.Registries[fields[1]], fields[2])
			} else if p.read(lines.Text()) {
				b.report(p.step, from+p.percent*(setupTo-from)/100)
			}
		}
		return lines.Err()
	})
}

// execute runs a command and passes its stdout to consume. The stream ends in
// an error unless the command succeeds.
func (b *builder) execute(ctx context.Context, req *guestpb.StartRequest, consume func(io.Reader) error) error {
	req.Id, req.ExpectReader = ident.New(ident.Command), true
	if _, err := b.guest.Commands.Start(ctx, req); err != nil {
		return err
	}
	stdout, w := io.Pipe()
	defer stdout.Close()
	go func() {
		var stderr driver.Console
		verdict := io.ErrUnexpectedEOF
		stream, err := b.guest.Commands.Output(ctx, &guestpb.OutputRequest{Id: req.GetId(), Follow: true})
		err = guestapi.Each(stream, err, func(event *guestpb.OutputEvent) (err error) {
			switch exit := event.GetEnded().GetExit(); {
			case exit.GetCode() != 0:
				return fmt.Errorf("a step ended with status %d:\n%s", exit.GetCode(), rpc.Text(strings.TrimSpace(stderr.String()+"\n"+exit.GetNotice())))
			case exit != nil:
				verdict = nil
			case event.GetStream() == guestpb.Stream_STREAM_STDOUT:
				_, err = w.Write(event.GetData())
			default:
				_, err = stderr.Write(event.GetData())
			}
			return err
		})
		w.CloseWithError(cmp.Or(err, verdict))
	}()
	return consume(stdout)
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
		p.step, p.to, p.percent = fields[3], number, p.from
	case fields[0] == "dlstatus":
		p.percent = p.from + (p.to-p.from)*(0.2*number/100)
	case fields[0] == "pmstatus":
		p.percent = p.from + (p.to-p.from)*(0.2+0.8*number/100)
	default:
		return false
	}
	return true
}
