package control

import (
	"cmp"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// The defaults of the settings that may be left zero.
const (
	DefaultMaxTemplateSize  = 20 << 30
	DefaultGPUMaxTime       = 24 * time.Hour
	defaultKeyCheckInterval = 10 * time.Second
)

// Settings are the operator's choices about how the control plane behaves.
type Settings struct {
	// MaxSandboxes limits how many sandboxes have a runner at once.
	MaxSandboxes int
	// DefaultIsolation is used for a sandbox that asks for none. Empty means gVisor.
	DefaultIsolation sandbox.Isolation
	// StartTimeout is how long a runner may take to boot its guest.
	StartTimeout time.Duration
	// PoolSize is the number of warm runners for each template and size in use. PoolMax limits their total.
	PoolSize, PoolMax int
	// Reserve is the number of bytes of memory and of disk space to keep free on the host.
	Reserve int64

	// MaxTemplateSize limits a template's image, and the unpacked size of each archive in its build.
	MaxTemplateSize int64
	// Aliases maps the name of an image or a template to the template that is used in its place.
	Aliases map[string]string

	Snapshots snapshots.Settings
	// KeyCheckInterval is how often the server checks that the teams' keys in an external KMS still work.
	KeyCheckInterval time.Duration

	Network network.Settings
	// PortURL is the base URL of exposed ports. Each port's URL is a subdomain of it.
	PortURL string

	Prices metering.Prices
	// GPUs lists the devices that can be leased, and GPUMaxTime limits how long one command may have a device.
	GPUs       []string
	GPUMaxTime time.Duration
}

// Config is the settings of a control plane, and everything outside it that it depends on.
type Config struct {
	Settings

	// Home is the server's state directory.
	Home     string
	DB       *database.DB
	Replicas *cluster.Group
	Keyring  *keyring.Ring
	// Bucket stores the chunks of snapshots. BucketName describes the bucket in error messages.
	Bucket     blob.Bucket
	BucketName string
	// Launcher runs the runners, on this host or elsewhere. Host has the server's side of their files in either case.
	Launcher launcher.Launcher
	Host     Host
	BuiltIns *templates.BuiltIns
	Catalog  *catalog.Catalog

	// The remaining fields are optional.

	// SetCallbacks gives the launcher and the host their calls into the control plane, before any runner is launched.
	SetCallbacks func(Callbacks)
	// ForgetImage removes the copies of an image from other hosts.
	ForgetImage func(digest string)
	// Observer is told of audit events.
	Observer Observer
	// BuildTransport makes the server's own requests for template builds: image pulls and the downloads of ADD. The
	// default obeys the gateway's rules about addresses.
	BuildTransport http.RoundTripper
	// LifecycleDB replaces DB for sandboxes, snapshots and volumes, so that a test can make their queries fail.
	LifecycleDB LifecycleDatabase
	// NoMaintenance turns off the periodic loops that prune snapshots, save volumes, sign and deliver the audit log,
	// meter usage, check keys and clean up after tools. A test that simulates weeks cannot afford them.
	NoMaintenance bool
}

// Host is the server's own machine, which has the files that the server shares with runners.
type Host interface {
	snapshots.Host

	// VolumeDir is the directory of the volumes' working copies.
	VolumeDir() string
	// Images is the cache of template images.
	Images() image.Cache
	// PurgeWarmCheckpoints removes the checkpoints of booted templates.
	PurgeWarmCheckpoints() error
}

// Callbacks are the calls that a launcher makes into the control plane.
type Callbacks struct {
	// FetchImage restores a team's image from the store to the host. It fails with fs.ErrNotExist if no team has it.
	FetchImage func(digest string) error
	// YieldWarmRunner removes a warm runner, to make room for a runner that a caller is waiting for.
	YieldWarmRunner func()
}

// Observer follows audit events, as telemetry does.
type Observer interface {
	// Recall is called at startup with the start event of each turn that is still under way.
	Recall(event *audit.Event)
	// Observe is called with each batch of events once the database has committed it.
	Observe(events []*audit.Event)
}

// LifecycleDatabase is what sandboxes, snapshots and volumes need of the database.
type LifecycleDatabase interface {
	sandboxes.Database
	lifecycle.Database
	guestconn.Database
	snapshots.Database
	volumes.Database
}

func (c Config) withDefaults() Config {
	c.MaxTemplateSize = cmp.Or(c.MaxTemplateSize, DefaultMaxTemplateSize)
	c.GPUMaxTime = cmp.Or(c.GPUMaxTime, DefaultGPUMaxTime)
	c.KeyCheckInterval = cmp.Or(c.KeyCheckInterval, defaultKeyCheckInterval)
	if c.ForgetImage == nil {
		c.ForgetImage = func(string) {}
	}
	if c.BuildTransport == nil {
		c.BuildTransport = upstream.Transport{Dialer: c.newDialer()}
	}
	if c.LifecycleDB == nil {
		c.LifecycleDB = c.DB
	}
	return c
}

// newDialer returns a dialer for the addresses that teams choose. It refuses the server's own network.
func (c Config) newDialer() *upstream.Dialer {
	return upstream.New(c.Network.Upstream, &upstream.HostNetwork{})
}
