package server

import (
	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// These constants are repeated here for the CLI, which must not import the control plane.
const (
	// DefaultMaxTemplateSize is the default of Config.MaxTemplateSize.
	DefaultMaxTemplateSize = control.DefaultMaxTemplateSize
	// DefaultGPUMaxTime is the default of Config.GPUMaxTime.
	DefaultGPUMaxTime = control.DefaultGPUMaxTime
	// AuditKeyFile is the file in the home that has the audit log's public key.
	AuditKeyFile = control.AuditKeyFile
	// NoLimit, as Config.MaxSandboxes, leaves the number of sandboxes to the quotas and the Kubernetes scheduler. One
	// team's creates then do not wait for another's.
	NoLimit = database.NoLimit
)

// Config is everything that an operator can set.
type Config struct {
	// Settings go to the control plane. An empty PortURL means this server's port on localhost.
	control.Settings

	// Home is the directory of the server's state. Cache has runtimes and built-in templates, and servers may share it.
	Home, Cache string
	Version     string

	// Listen is the address to serve on. Empty means a free loopback port.
	Listen          string
	TLSCert, TLSKey string
	// AllowPlaintext permits serving beyond loopback without TLS, as behind a proxy.
	AllowPlaintext bool
	// PublicURL is the origin at which browsers reach the server, if that is a proxy's origin.
	PublicURL string

	// Debian is where the packages of the built-in templates come from.
	Debian  debian.Source
	MicroVM microvm.Settings
	// MicroVMKernel is the file of the kernel that microVMs boot. Empty means Debian's kernel.
	MicroVMKernel string
	// Harnesses is the text of a catalog whose entries add to the built-in ones or replace them.
	Harnesses string

	// Database is the URL of a PostgreSQL database. Empty means SQLite in the home.
	Database string
	// Storage is the directory or the URL of the bucket. Empty means a directory in the home.
	Storage string
	// MasterKey is the file of the master key. Empty means master.key in the home.
	MasterKey string
	// OperatorKey is a file with an API key, which becomes an operator's key unless the database has ever had it.
	OperatorKey  string
	OTLPEndpoint string
	Cluster      Cluster

	// WrapLauncher, if set, receives the launcher and returns the launcher to use in its place.
	WrapLauncher func(launcher.Launcher) launcher.Launcher
	// Ready, if set, is called with the server's URL and key once the server can be called.
	Ready func(paddock.Endpoint)
}

// Cluster is the settings of a server whose sandboxes are Kubernetes pods. The server uses Kubernetes only if
// Settings.Installation is set.
type Cluster struct {
	kube.Settings

	// ReplicaAddress is where the other replicas reach this replica.
	ReplicaAddress string
	// Trial, if set, makes the server a temporary one, as for a selftest. It borrows the nodes and the built-in
	// templates of the given installation, and has its own database and store.
	Trial *Installation
}
