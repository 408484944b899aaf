// Package guestapi is the client with which the server and the runner call the guest agent. It also defines what the
// host and the guest agent agree on outside the protobuf files: paths, limits and HTTP routes.
//
// The guest is untrusted, so the client bounds and sanitizes everything that it receives.
package guestapi

// Capability is the version of the protocol that this release's guest agent speaks. Raise it with each addition.
//
// A sandbox keeps its guest agent for as long as it keeps its memory, so the host must work with every number here:
//
//	6: the first release
//	7: snapshots in two passes, freezing file calls, finding detached jobs, mounts for a build's steps, and a cut
//	   of the files for each step
const Capability = 7

// TwoPassCapability is the lowest capability that supports FirstPass, LastPass and the SinceLastWrite call.
const TwoPassCapability = 7

// StepsCapability is the lowest capability that has guestpb.StepService.
const StepsCapability = 7

// The paths that every isolation backend provides to the guest agent at boot.
const (
	// Program is the guest agent's executable.
	Program = "/paddock-guest"
	// TemplateDir has the template's image, mounted read-only.
	TemplateDir = "/template"
	// LayerDir is an empty file system of the sandbox's disk size, for the writable layer.
	LayerDir = "/layer"
	// SpoolDir is an empty file system of SpoolSize, for command output. It is separate from the writable layer, so that
	// commands still have output when the sandbox's disk is full.
	SpoolDir = "/spool"
	// VolumeDir exists only under gVisor. It has a directory for each volume, named by the volume's index from 0.
	VolumeDir = "/mnt"
	// GPUDir has the libraries and tools of the GPU's driver, if the guest has a GPU. Because it is under /dev, it needs
	// no mount point in the image and is never part of a snapshot.
	GPUDir = "/dev/gpu-driver"
	// RootDir is where the guest agent assembles the root file system.
	RootDir = "/root"
)

// The contents of a microVM's initramfs. The guest agent sets up the paths above itself, from these and three disks.
const (
	// Init is the guest agent's executable.
	Init = "/init"
	// ModuleDir has kernel modules, which are loaded in the order of their names.
	ModuleDir = "/modules"
)

// BuildCacheDir holds the directories behind a build's cache mounts. It is part of each step's snapshot, so that a
// later step finds a cache as the earlier steps left it, but it is left out of the final image.
const BuildCacheDir = "/.paddock-build-cache"

// BuildSourceDir holds copies of the files that one step of a build mounts. It is removed with the step's mounts.
const BuildSourceDir = "/.paddock-build-sources"

// DefaultPath is a command's PATH, unless the template, the sandbox or the command sets another.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Limits that the guest agent applies and the host relies on.
const (
	// SpoolSize is how many bytes of output a sandbox keeps in total.
	SpoolSize = 256 << 20
	// StreamSize is how many bytes are kept of one command's stdout, and of its stderr.
	StreamSize = 64 << 20
	// MaxRunning is how many foreground commands may run at once. It also limits the cells that are running or queued.
	MaxRunning = 256
	// MaxFinished is how many finished commands are remembered, and how many finished cells.
	MaxFinished = 256
	// MaxContexts is how many code contexts a sandbox may have.
	MaxContexts = 64
	// MaxCellText is how many bytes are kept of what a cell prints.
	MaxCellText = 8 << 20
	// MaxCellResults is how many bytes are kept of a cell's results, such as images and tables.
	MaxCellResults = 24 << 20
)

// The guest agent's plain HTTP routes. Bulk data uses these, so that it is not copied into protobuf messages.
const (
	// FilePath reads a file with GET, and writes a file with PUT.
	FilePath = "/file"
	// ArchivePath is like FilePath, but for a directory as a tar archive.
	ArchivePath = "/archive"
	// PortPath, with ?port=, upgrades the connection to a tunnel to that TCP port in the guest.
	PortPath = "/port"
	// LayerPath reads the writable layer with GET, which takes ?id=, ?base= and ?pass=, and restores it with PUT.
	LayerPath = "/layer"
	// DisksPath takes a POST of a DiskLimit as JSON. Only the guest agent in a microVM serves it.
	DisksPath = "/disks"
)

// The headers and trailers of those routes.
const (
	// UnchangedTrailer follows a first pass that found no change since its base, so that no last pass is needed.
	UnchangedTrailer = "Paddock-Unchanged"
	// SizeHeader gives the size of the whole file in a download, if that is known.
	SizeHeader = "Paddock-Size"
	// transferHeader has the guestpb.Transfer that describes an upload or a download, in base64.
	transferHeader = "Paddock-Transfer"
)
